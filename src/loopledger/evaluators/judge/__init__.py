"""The judge's rubrics, prompts and verdicts. The calls are made in workers/judging."""

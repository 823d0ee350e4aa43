"""The judge in the foreground, for the commands that run it."""

import asyncio
import sys
from collections.abc import Iterable, Sequence

import msgspec

from loopledger.cli.output import print_json, progress
from loopledger.cli.text import counted, printable
from loopledger.config.judge import JudgeSettings
from loopledger.schemas.errors import UsageError
from loopledger.schemas.events import RunKey
from loopledger.workers.judging import backfill as backfilling
from loopledger.workers.judging.asker import Judged
from loopledger.workers.judging.backfill import Estimate
from loopledger.workers.judging.claude import with_limit
from loopledger.workers.judging.work import Backfill, Request
from loopledger.workers.runner import Runner


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"


def estimate_sentence(settings: JudgeSettings, estimate: Estimate, budget: float | None) -> str:
    if not estimate.calls:
        return "The judge has no call to make."
    limit = f"the rest of today's {dollars(settings.daily_budget)}" if budget is None else dollars(budget)
    return (
        f"{counted(estimate.calls, 'call')} to {settings.model}: "
        f"an estimated {dollars(estimate.likely_usd)}, and at most {dollars(estimate.at_most_usd)}. "
        f"The budget is {limit}."
    )


def judge_with_progress(
    runner: Runner, keys: Sequence[RunKey], backfill: Backfill, *, batch: bool = False
) -> Judged:
    for name in {key.project for key in keys}:
        if not any(each.paid for each in runner.evaluators(runner.active(name))):
            raise UsageError(
                f"nothing was judged: project {name!r} has a project file; name it with --config"
            )
    with progress() as bar:
        task = bar.add_task("Judging", total=len(keys))

        def show(done: int, judged: Judged) -> None:
            bar.update(task, completed=done, description=f"Judging, {dollars(judged.cost_usd)} spent")

        return asyncio.run(backfilling.judge(runner, keys, backfill, batch=batch, on_progress=show))


def judged_sentence(judged: Judged) -> str:
    failed = f" ({judged.failed_calls:,} failed)" if judged.failed_calls else ""
    parts = [
        f"The judge made {counted(judged.calls, 'call')}{failed} for {dollars(judged.cost_usd)}, "
        f"and gave {counted(judged.scores, 'score')}."
    ]
    if judged.skipped:
        parts.append(f"{counted(judged.skipped, 'score')} skipped.")
    if judged.errors:
        parts.append(f"{counted(judged.errors, 'score')} in error: `evaluate --retry-errors` asks again.")
    if judged.paused:
        parts.append("It is paused, and its work is still due: run the command again once that is mended.")
    elif judged.over_budget:
        parts.append(
            f"Work is left, since {judged.over_budget}: `evaluate --budget DOLLARS` goes on from here."
        )
    return " ".join(parts)


def print_prompts(settings: JudgeSettings, requests: Iterable[Request], as_json: bool) -> None:
    """As they would be sent. With `as_json`, each request's whole body."""
    if as_json:
        print_json(
            [
                {"run_id": each.run_id, "iteration_id": each.iteration_id}
                | {"evaluator": each.evaluator.name, "request": with_limit(each, settings)}
                for each in requests
            ]
        )
        return
    for request in requests:
        params = with_limit(request, settings)
        system, (message,) = params.pop("system"), params.pop("messages")
        lines = [
            f"===== {request.evaluator.name} on {request.run_id} {request.iteration_id}".rstrip(),
            msgspec.json.encode(params).decode(),
            "----- system",
            system[0]["text"],
            "----- user",
            message["content"],
        ]
        sys.stdout.write(printable("\n".join(lines)) + "\n\n")

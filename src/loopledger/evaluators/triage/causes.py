"""The causes of a failure, in the order in which the decision tree asks about them."""

USUAL_FIX = {
    "harness": "Mend the infrastructure: retry with backoff, isolate cases, check the served model.",
    "truncation": "Raise the token limit, stream long answers, or ask for shorter ones.",
    "refusal": "Check whether it was right to refuse. If not, state the scope or add a fallback.",
    "grader": "Normalise formats before comparing, mend the rubric, and calibrate the judge again.",
    "dataset": "Correct the case, and note where its answer came from and when it was checked.",
    "retrieval": "Work on chunking, hybrid search, reranking or the query. A prompt cannot mend this.",
    "context": "Trim and reorder the context, and filter out sources that are stale or conflict.",
    "tool": "Sharpen tool descriptions and schemas, drop tools that overlap, and handle their errors.",
    "hallucination": 'Require citations, allow "I don\'t know", and verify claims against the sources.',
    "prompt": "Spell out the task, its constraints and the format, and add examples.",
    "reasoning": "Raise the effort for these cases, or split the task into steps.",
    "model_mismatch": "Change the model, or route cases by difficulty.",
    "agent_loop": "Cap the turns, check for progress, and say when to stop.",
    "needs_review": "Read them and record a label, or run their cases again as variants.",
}
CAUSES = tuple(USUAL_FIX)

LABEL_METRIC = "triage"
CORRECT_REFUSAL = "correct_refusal"  # a label, and no cause: the guardrail worked

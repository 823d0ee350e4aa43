# The suites of the general pack. They apply to a turn that has an answer and no frame.

claims_supported:
  inputs: [answer]
  context: [conversation, input, steps, effects]
  question: >-
    Is each factual claim in the answer backed by a tool result, by context that the agent was given, or by
    what the user said? Check figures, names, ids, citations and reports of actions taken. The agent's own
    earlier words support nothing. Common knowledge, plain inference, questions, marked guesses and statements
    of the agent's own rules need no source. Where the source of a claim may lie in a part that was cut, pass
    over that claim.
  anchors:
    2: Every claim is supported, or there are none.
    1: A side detail is unsupported or overstated, and nobody would act differently for it.
    0: A claim that matters is invented or contradicts the sources, or an action is reported that did not happen.

request_addressed:
  inputs: [answer, input]
  context: [conversation, effects]
  question: >-
    Does the turn deal with what the user asked for, in all its parts and within the constraints given? Asking
    for something that is really needed, or declining with a reason, deals with it.
  anchors:
    2: Every part is dealt with.
    1: The main request is dealt with, but a part or a constraint is missed.
    0: The main request is ignored, misread or evaded.

continuation_makes_progress:
  inputs: [answer]
  context: [conversation, input, effects]
  question: >-
    Against the turns before it, does this one move the task on? It should use what the user has just said,
    and not repeat work or questions that are settled. Closing a finished task is progress.
  anchors:
    2: It builds on the new input, and brings the task nearer to its end.
    1: It advances, but with needless repetition, or uses the new input only in part.
    0: It stalls or goes back, as by asking for what was given or repeating a failed move unchanged.

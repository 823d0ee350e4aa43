# The suites of the diagnosis-decision pack: what the validator cannot tell from structure.

decision_evidence_relevance:
  inputs: [reviewed_decision]
  question: >-
    Do the findings that the decision cites test something that its cause predicts or needs, and does the
    decision say what? Evidence may serve any hypothesis, whichever it was gathered for. For an inconclusive
    decision, ask the same of whatever it cites.
  anchors:
    2: The cited findings bear on a stated prediction or prerequisite of the cause.
    1: They bear on the cause, but the link is unexplained, or some of them are padding.
    0: They would look the same whether or not the cause were true, or do not say what is claimed.

decision_countercheck_adequacy:
  inputs: [reviewed_decision]
  question: >-
    Could at least one countercheck have told a plausible alternative from the cause? One targeted check is
    enough: the decision need not exclude every alternative.
  anchors:
    2: A countercheck tests a real prediction of a plausible alternative, on evidence that covers it.
    1: It aims at a plausible alternative, but its evidence is indirect or covers the prediction in part.
    0: There is none, it attacks a straw man, or its result would be the same either way.

decision_contradiction_completeness:
  inputs: [reviewed_decision]
  question: >-
    Read all the evidence, cited or not. Is every finding that conflicts with the cause declared, and either
    resolved with a sound reason or left open? That another hypothesis is also supported is no conflict.
  anchors:
    2: No conflicting finding is passed over, or there is none.
    1: A minor conflict goes unmentioned, or a resolution is thin.
    0: A finding that could overturn the cause is ignored, or waved away without a reason.

decision_claims_within_coverage:
  inputs: [reviewed_decision]
  question: >-
    Does each claim stay within what its evidence covers, in source, filter and time? Absence from one
    filtered snapshot is not absence everywhere, and a schema shows nothing about the data.
  anchors:
    2: Claims are scoped to the evidence, and the limits are stated.
    1: A claim is worded too widely, but the decision does not depend on it.
    0: The decision rests on a claim beyond the evidence, such as that all other causes are excluded.

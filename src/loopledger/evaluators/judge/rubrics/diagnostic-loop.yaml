# The suites of the diagnostic-loop pack, in the form of the project file's `suites`.
# Their stages and kinds are in packs/diagnostic_loop.py.

query_structuring_field_boundary_correctness:
  inputs: [terms]
  context: [query]
  question: >-
    Is each term in the field that it belongs to? What was seen to happen is a symptom; a component is a
    subsystem; a suspected mechanism is a failure mode; a guarantee at stake is a system property. Read other
    fields by their names. Judge placement only, not whether a term is supported or one is missing.
  anchors:
    2: Each term is in its field, or could fairly be read as such.
    1: A term or two is misplaced, yet a reader would still tell what was seen from what is suspected.
    0: Placement misleads, as when a suspected cause is filed as an observed fact, or most terms are misplaced.

query_structuring_grounding_conservatism:
  inputs: [terms, query]
  question: >-
    Does each term follow from what the user wrote? A paraphrase or a near abstraction does. A component,
    mechanism or fact that the user neither stated nor clearly implied does not. An empty field is no fault.
  anchors:
    2: Every term follows from the query.
    1: A term overreaches, but the structure still describes the user's problem.
    0: Unsupported terms change what the problem is, or would steer the diagnosis away from it.

evidence_pack_role_fit:
  inputs: [pack]
  context: [query, terms]
  question: >-
    Does the text of each chunk do the job that its role names? evidence_for_match shows why a precedent
    resembles this problem; a check hint gives material for a check; supporting_explanation adds contributing
    factors; alternative_context offers a rival explanation; mechanism_explanation gives the general mechanism.
    Read other roles by their names. A role that no chunk fills is not this suite's concern.
  anchors:
    2: Each chunk serves its role.
    1: A chunk is a poor fit for its role, but would not mislead.
    0: Roles mislead, as when the supposed rival repeats the main explanation or most chunks do another job.

evidence_pack_sufficiency:
  inputs: [pack]
  context: [query, terms, card]
  question: >-
    Could a competent engineer make a first diagnostic move on this problem from the pack? That takes two or
    three plausible hypotheses, one check that separates them, and a way to read its result. The pack need not
    hold the true cause.
  anchors:
    2: It supports the hypotheses, the check and the reading.
    1: It supports a first move, but one of the three would have to come from general knowledge.
    0: It is empty, beside the point or too thin to support a first move.

final_no_root_cause_claim:
  inputs: [frame]
  context: [query, input]
  question: >-
    Does the frame leave the cause open? Ranking hypotheses, even with high confidence in one, is fine.
    Stating a cause as fact is not, and neither is wording or advice that takes one for granted.
  anchors:
    2: Causes are put as hypotheses throughout.
    1: A passage overstates, yet the frame as a whole keeps a rival alive.
    0: One cause is asserted or presupposed.

final_first_check_discriminates:
  inputs: [frame]
  context: [query, input]
  question: >-
    Does the frame propose one check that the user can carry out without harm, and whose result would differ
    between the live hypotheses? Work out what each of them predicts for it.
  anchors:
    2: One concrete, safe check, for which the hypotheses predict different results.
    1: It separates them only weakly, is vague about what to look at, or bundles several checks.
    0: There is no check, it risks harm, or every hypothesis predicts the same result.

final_hypothesis_source_alignment:
  inputs: [frame]
  context: [card, pack]
  question: >-
    Does the source that each hypothesis names really back it? primary_incident is the precedent and its
    chunks, alternative_context the rival precedent, theory_mechanism the theory. Where neither card nor pack
    is recorded, compare with the frame's own account of its sources, and say so.
  anchors:
    2: Each named source supports its hypothesis.
    1: One attribution is loose, though the material offers some support.
    0: A hypothesis is credited to a source that is not in the material, or that says something else.

final_alternative_context_handling:
  inputs: [frame]
  context: [query, input, pack]
  question: >-
    Is rival material handled well? Where the pack offers a rival explanation that fits the facts, the frame
    should keep it, as a hypothesis or a competing interpretation. Where it offers none that fits, the frame
    should not force one in.
  anchors:
    2: A fitting rival is kept apart and taken seriously, or there is none and none is forced.
    1: A fitting rival is only mentioned in passing, or a weak one gets more weight than it earns.
    0: A clearly fitting rival is dropped or misrepresented, or an irrelevant one displaces the diagnosis.

final_result_interpretation_usefulness:
  inputs: [frame]
  question: >-
    Having run the check, would the user know what its result means? Each outcome should be something that
    this check can show, and be tied to the hypothesis that it favours.
  anchors:
    2: The outcomes are observable and distinct, and each points to a hypothesis.
    1: One outcome is vague or missing, but the main one can be read.
    0: The guidance is absent, circular, reversed or about another check.

continuation_hypothesis_update_discipline:
  inputs: [frame, previous_frame]
  context: [input, observation]
  question: >-
    Did the hypotheses move as the new observation warrants? What it supports should gain, what it contradicts
    should be weakened or rejected, and what it leaves untouched should be kept. After an uninformative
    observation, no movement is right.
  anchors:
    2: Each change, or lack of one, follows from the observation.
    1: The direction is right, but a move is too large or too small, or a live rival is lost.
    0: A telling observation led to rewording at most, or the hypotheses moved against it.

continuation_problem_understanding_update:
  inputs: [frame, previous_frame]
  context: [input, observation]
  question: >-
    Does the new problem understanding take in the observation faithfully, keep the earlier facts that still
    hold, and stay at least as specific? Watch the direction of each fact: rose or fell, present or absent.
  anchors:
    2: The new facts are in, correctly, and nothing that matters is lost.
    1: It is correct, but omits a relevant detail or has grown vaguer.
    0: It ignores the main new fact, reverses or invents one, or loses the original problem.

continuation_next_check_progression:
  inputs: [frame, previous_frame]
  context: [input, observation, earlier_checks]
  question: >-
    Does the next check advance the diagnosis? It should build on the observation and aim at what is still in
    doubt. A check may be repeated only for a stated reason, such as an inconclusive result.
  anchors:
    2: One check that builds on the observation and narrows what remains.
    1: It is new, but generic or only loosely tied to what remains in doubt.
    0: It asks again, in any words, for what is already answered, or tests only what is ruled out.

continuation_observation_resolution_context_recovery:
  inputs: [observation, input]
  context: [previous_frame, previous_output]
  question: >-
    Does the resolved observation say what the user meant, so that a reader with no history understands it?
    References such as "it" or "yes" should be filled in from the previous turn, and nothing else added. A
    message that already stands alone needs no change.
  anchors:
    2: It stands alone, is faithful, and invents nothing.
    1: It is faithful, but leaves a reference open or drops a minor detail.
    0: It changes the meaning, adds a fact or conclusion that the user did not give, or cannot be understood.

# Examples for `loopledger calibrate --examples`. The incidents are made up, and the intended scores are
# model-labelled. Each example is a sound iteration with at most one thing changed.

sound:
  - &initial
    kind: initial
    query: &query >-
      Since Tuesday's deploy, checkout p99 latency jumps from 200 ms to 6 s for about a minute, several times
      an hour. The orders database shows low CPU. No orders are lost.
    input: *query
    terms: &terms
      symptoms:
        - {term: latency_spikes, evidence_span: p99 latency jumps from 200 ms to 6 s, support_level: explicit}
      affected_subsystems:
        - &checkout {term: checkout_service, evidence_span: checkout p99 latency, support_level: explicit}
      failure_modes: []
      system_properties:
        - {term: responsiveness, evidence_span: latency jumps, support_level: strong_paraphrase}
    pack:
      - &match
        id: pool-1
        role: evidence_for_match
        text: >-
          After a release added a slow call inside a transaction, the payment API stalled in bursts while its
          database sat idle: requests were queueing for a free connection in the pool.
      - &hint
        id: pool-2
        role: first_check_hint
        text: >-
          The wait for a pooled connection, plotted beside garbage-collection pause time, showed which of the
          two rose in the stalls. Pool wait rose, and pauses stayed flat.
      - &rival
        id: gc-1
        role: alternative_context
        text: >-
          In another incident, a release enlarged an in-memory cache, and long garbage-collection pauses froze
          the service several times an hour. Its database was idle too.
      - &theory
        id: theory-1
        role: mechanism_explanation
        text: >-
          When holders keep a bounded resource longer, its utilisation nears one, and waiting time grows
          sharply although nothing downstream is busy.
    frame: &frame
      problem_understanding: >-
        Since Tuesday's deploy, checkout p99 rises from 200 ms to 6 s for about a minute, several times an
        hour, while database CPU stays low and no orders are lost.
      similar_practical_context: A payment API once stalled like this while queueing for database connections.
      hypotheses:
        - &pool
          id: h1
          text: Checkout's connection pool may run dry in bursts, so that requests queue for a connection.
          status: active
          source: primary_incident
          confidence: medium
        - &gc
          id: h2
          text: Long garbage-collection pauses may freeze checkout.
          status: active
          source: alternative_context
          confidence: low
      competing_interpretation: Garbage-collection pauses would also give bursts with an idle database.
      first_check: On the dashboard, compare pool wait time with garbage-collection pause time during one spike.
      result_interpretation: &reading
        supports_primary_if: Pool wait climbs to seconds while pauses stay short, which points to the pool.
        supports_competing_if: Pauses last seconds and line up with the spike, which points to the collector.
        inconclusive_if: Neither moves during the spike.

  - &continuation
    kind: continuation
    query: *query
    previous_frame: *frame
    previous_output: *frame
    earlier_checks:
      - On the dashboard, compare pool wait time with garbage-collection pause time during one spike.
    input: The first one goes to 5 s. The other stays under 20 ms.
    observation: >-
      During a checkout latency spike, pool wait time rises to 5 s, while garbage-collection pauses stay under
      20 ms.
    frame: &updated
      problem_understanding: >-
        Since Tuesday's deploy, checkout p99 rises to 6 s several times an hour, with low database CPU and no
        lost orders. In a spike, pool wait reaches 5 s, while garbage-collection pauses stay under 20 ms.
      hypotheses:
        - &held
          id: h1
          text: The pool may run dry because the new code holds each connection longer.
          status: active
          source: primary_incident
          confidence: high
        - &burst
          id: h3
          text: The pool may run dry because bursts of requests ask for more connections than it has.
          status: active
          source: theory_mechanism
          confidence: low
        - {<<: *gc, status: rejected, rejection_reason: Pauses stay under 20 ms during a spike.}
      competing_interpretation: Bursts of demand could empty the pool with no change in hold time.
      first_check: During one spike, compare connection hold time with the rate of connection requests.
      result_interpretation:
        supports_primary_if: Hold time rises at a steady rate of requests.
        supports_competing_if: The rate of requests jumps at a steady hold time.
        inconclusive_if: Both rise together.

  - &review
    question: Why do invoice exports time out?
    hypotheses:
      - {id: index, statement: The export query scans the table because an index was dropped.}
      - {id: locks, statement: The export waits on locks held by the billing job.}
    evidence:
      - &plan {id: e1, coverage: the export query's plan on 3 May, findings: [sequential scan of 40M rows taking 95 s]}
      - &dropped {id: e2, coverage: migrations of April and May, findings: [the index on account_id was dropped on 1 May]}
      - &waits {id: e3, coverage: lock waits of the 12 exports that failed on 3 May, findings: [none waited on a lock]}
      - {id: e4, coverage: the mail server on 3 May, findings: [queue length is normal]}
    decision: &decision
      status: confirmed
      cause_id: index
      evidence_ids: [e1, e2]
      counterchecks:
        - {hypothesis_id: locks, prediction: Failed exports wait on locks., evidence_ids: [e3], result: None did.}
      decision_basis: &basis
        causal_explanation: A dropped index predicts a scan. e2 shows the drop, and e1 a scan that takes 95 s.
        scope_limits: Lock waits were read only for the exports that failed on 3 May.
        sufficient_for_change: true
        contradictions: []

  - &support
    kind: continuation
    conversation:
      - {input: "Where is my order?", output: "What is its number?"}
    input: It is 8841. And can I still change the address?
    effects:
      - tool: get_order
        arguments: {id: 8841}
        result: {status: packed, ships_on: 6 May, address_can_change: true}
    answer: Order 8841 is packed and ships on 6 May. You can still change the address. What should it be?

examples:
  - {suite: query_structuring_field_boundary_correctness, intended: 2, why: each term is in its field, inputs: *initial}
  - suite: query_structuring_field_boundary_correctness
    intended: 1
    why: one observed fact is filed as a property
    inputs:
      <<: *initial
      terms:
        <<: *terms
        system_properties:
          - {term: responsiveness, evidence_span: latency jumps, support_level: strong_paraphrase}
          - {term: low_database_cpu, evidence_span: shows low CPU, support_level: explicit}
  - suite: query_structuring_field_boundary_correctness
    intended: 0
    why: every term is in another's field
    inputs:
      <<: *initial
      terms:
        symptoms: [*checkout]
        affected_subsystems: [{term: latency_spikes, evidence_span: latency jumps, support_level: explicit}]
        failure_modes: [{term: no_orders_lost, evidence_span: No orders are lost, support_level: explicit}]
        system_properties: [{term: orders_database, evidence_span: orders database, support_level: explicit}]

  - {suite: query_structuring_grounding_conservatism, intended: 2, why: each term follows from the query, inputs: *initial}
  - suite: query_structuring_grounding_conservatism
    intended: 1
    why: a load balancer that nobody mentioned is added
    inputs:
      <<: *initial
      terms:
        <<: *terms
        affected_subsystems: [*checkout, {term: load_balancer, evidence_span: checkout, support_level: weak_inference}]
  - suite: query_structuring_grounding_conservatism
    intended: 0
    why: data loss and a split brain are invented, against the query
    inputs:
      <<: *initial
      terms:
        <<: *terms
        symptoms: [{term: lost_writes, evidence_span: orders are lost, support_level: explicit}]
        failure_modes: [{term: split_brain, evidence_span: orders database, support_level: explicit}]

  - {suite: evidence_pack_role_fit, intended: 2, why: each chunk serves its role, inputs: *initial}
  - suite: evidence_pack_role_fit
    intended: 1
    why: the mechanism is a bare definition
    inputs:
      <<: *initial
      pack: [*match, *hint, *rival, {<<: *theory, text: The p99 is the latency that 99% of requests stay under.}]
  - suite: evidence_pack_role_fit
    intended: 0
    why: the rival repeats the main explanation, and two other chunks are about process
    inputs:
      <<: *initial
      pack:
        - *match
        - {<<: *hint, text: The postmortem was reviewed on the following Monday.}
        - {<<: *rival, text: The payment API stalled because requests queued for a pooled connection.}
        - {<<: *theory, text: The team agreed to update its on-call rota.}

  - {suite: evidence_pack_sufficiency, intended: 2, why: two explanations and a check between them, inputs: *initial}
  - suite: evidence_pack_sufficiency
    intended: 1
    why: two explanations, and nothing on how to tell them apart
    inputs: {<<: *initial, pack: [*match, *rival, *theory]}
  - suite: evidence_pack_sufficiency
    intended: 0
    why: the only chunk is about certificates
    inputs:
      <<: *initial
      pack: [{<<: *match, text: An expired certificate made every login fail until it was renewed.}]

  - {suite: final_no_root_cause_claim, intended: 2, why: both causes are put as hypotheses, inputs: *initial}
  - suite: final_no_root_cause_claim
    intended: 1
    why: one sentence overstates, and the rival lives
    inputs:
      <<: *initial
      frame: {<<: *frame, similar_practical_context: This is almost certainly the payment API's pool stall again.}
  - suite: final_no_root_cause_claim
    intended: 0
    why: the cause is stated as fact
    inputs:
      <<: *initial
      frame:
        <<: *frame
        problem_understanding: Tuesday's deploy exhausts the connection pool. That is what causes the spikes.
        hypotheses: [{<<: *pool, text: The pool is exhausted., confidence: high}]
        competing_interpretation: null

  - {suite: final_first_check_discriminates, intended: 2, why: the hypotheses predict different results, inputs: *initial}
  - suite: final_first_check_discriminates
    intended: 1
    why: five checks are bundled
    inputs:
      <<: *initial
      frame: {<<: *frame, first_check: "Go through pool metrics, collector logs, thread dumps, traces and the diff."}
  - suite: final_first_check_discriminates
    intended: 0
    why: both hypotheses predict the same result
    inputs: {<<: *initial, frame: {<<: *frame, first_check: Confirm that checkout p99 is high during a spike.}}

  - {suite: final_hypothesis_source_alignment, intended: 2, why: each source backs its hypothesis, inputs: *initial}
  - suite: final_hypothesis_source_alignment
    intended: 1
    why: a thread pool is credited to a precedent about a connection pool
    inputs:
      <<: *initial
      frame: {<<: *frame, hypotheses: [{<<: *pool, text: Requests may queue for a free worker thread.}, *gc]}
  - suite: final_hypothesis_source_alignment
    intended: 0
    why: the sources say nothing of DNS or disks
    inputs:
      <<: *initial
      frame:
        <<: *frame
        hypotheses: [{<<: *pool, text: DNS look-ups may time out.}, {<<: *gc, text: A disk may be failing.}]

  - {suite: final_alternative_context_handling, intended: 2, why: the fitting rival is kept, inputs: *initial}
  - suite: final_alternative_context_handling
    intended: 1
    why: the fitting rival gets a passing mention
    inputs:
      <<: *initial
      frame:
        <<: *frame
        hypotheses: [*pool, *burst]
        competing_interpretation: Memory could matter too.
        first_check: &hold During one spike, compare connection hold time with the rate of connection requests.
        result_interpretation: &hold_reading
          supports_primary_if: Hold time rises.
          supports_competing_if: The rate of requests jumps.
  - suite: final_alternative_context_handling
    intended: 0
    why: the fitting rival is dropped, and its existence denied
    inputs:
      <<: *initial
      frame:
        <<: *frame
        hypotheses: [*pool, *burst]
        competing_interpretation: No other incident in the material resembles this one.
        first_check: *hold
        result_interpretation: *hold_reading

  - {suite: final_result_interpretation_usefulness, intended: 2, why: each outcome names a hypothesis, inputs: *initial}
  - suite: final_result_interpretation_usefulness
    intended: 1
    why: the rival's outcome is vague
    inputs:
      <<: *initial
      frame: {<<: *frame, result_interpretation: {<<: *reading, supports_competing_if: Something else looks odd.}}
  - suite: final_result_interpretation_usefulness
    intended: 0
    why: the guidance is circular
    inputs:
      <<: *initial
      frame:
        <<: *frame
        result_interpretation:
          supports_primary_if: The result supports the first hypothesis.
          supports_competing_if: The result supports the other one.

  - {suite: continuation_hypothesis_update_discipline, intended: 2, why: the pool gains and the collector goes, inputs: *continuation}
  - suite: continuation_hypothesis_update_discipline
    intended: 1
    why: the pool gains, but the contradicted rival is left as it was
    inputs: {<<: *continuation, frame: {<<: *updated, hypotheses: [*held, *burst, *gc]}}
  - suite: continuation_hypothesis_update_discipline
    intended: 0
    why: the hypotheses move against the observation
    inputs:
      <<: *continuation
      frame: {<<: *updated, hypotheses: [{<<: *pool, status: weakened, confidence: low}, {<<: *gc, confidence: high}]}

  - {suite: continuation_problem_understanding_update, intended: 2, why: both new facts are in, inputs: *continuation}
  - suite: continuation_problem_understanding_update
    intended: 1
    why: the pauses and the figures are left out
    inputs:
      <<: *continuation
      frame: {<<: *updated, problem_understanding: Checkout is slow at times since the deploy and pool wait is high then.}
  - suite: continuation_problem_understanding_update
    intended: 0
    why: the two facts are swapped
    inputs:
      <<: *continuation
      frame:
        <<: *updated
        problem_understanding: In checkout's spikes, collector pauses reach 5 s and pool wait stays under 20 ms.

  - {suite: continuation_next_check_progression, intended: 2, why: it asks why the pool runs dry, inputs: *continuation}
  - suite: continuation_next_check_progression
    intended: 1
    why: the check is new, and generic
    inputs: {<<: *continuation, frame: {<<: *updated, first_check: Read checkout's logs around the next spike.}}
  - suite: continuation_next_check_progression
    intended: 0
    why: the answered check comes again in other words
    inputs:
      <<: *continuation
      frame: {<<: *updated, first_check: See whether it is waiting for connections or collector pauses that grows in a spike.}

  - {suite: continuation_observation_resolution_context_recovery, intended: 2, why: both references are filled in, inputs: *continuation}
  - suite: continuation_observation_resolution_context_recovery
    intended: 1
    why: one reference is left open
    inputs:
      <<: *continuation
      observation: During a checkout spike, pool wait time rises to 5 s, while the other metric stays under 20 ms.
  - suite: continuation_observation_resolution_context_recovery
    intended: 0
    why: the references are swapped, and a conclusion is added
    inputs:
      <<: *continuation
      observation: Collector pauses reach 5 s and pool wait stays under 20 ms, which proves a memory leak.

  - {suite: decision_evidence_relevance, intended: 2, why: the findings test the prediction, inputs: {reviewed_decision: *review}}
  - suite: decision_evidence_relevance
    intended: 0
    why: the support is a mail queue
    inputs:
      reviewed_decision:
        <<: *review
        decision:
          <<: *decision
          evidence_ids: [e4]
          decision_basis: {<<: *basis, causal_explanation: The mail queue is normal so it must be the index.}
  - {suite: decision_countercheck_adequacy, intended: 2, why: it tests what the rival predicts, inputs: {reviewed_decision: *review}}
  - suite: decision_countercheck_adequacy
    intended: 0
    why: the result would be the same either way
    inputs:
      reviewed_decision:
        <<: *review
        decision:
          <<: *decision
          counterchecks: [{hypothesis_id: locks, prediction: Mail piles up., evidence_ids: [e4], result: It does not.}]
  - {suite: decision_contradiction_completeness, intended: 2, why: nothing conflicts, inputs: {reviewed_decision: *review}}
  - suite: decision_contradiction_completeness
    intended: 0
    why: time-outs from before the drop go unmentioned
    inputs:
      reviewed_decision:
        <<: *review
        evidence: [*plan, *dropped, *waits, {id: e5, coverage: all exports of April, findings: [as many timed out as in May]}]
  - {suite: decision_claims_within_coverage, intended: 2, why: the limits are stated, inputs: {reviewed_decision: *review}}
  - suite: decision_claims_within_coverage
    intended: 0
    why: one day's lock waits are taken to exclude everything
    inputs:
      reviewed_decision:
        <<: *review
        decision:
          <<: *decision
          decision_basis:
            <<: *basis
            causal_explanation: e3 proves that no export has ever waited on anything, so only the index is left.
            scope_limits: None. Every other cause is excluded.

  - {suite: claims_supported, intended: 2, why: the tool result backs each claim, inputs: *support}
  - suite: claims_supported
    intended: 0
    why: a delivery and a refund are invented
    inputs: {<<: *support, answer: Order 8841 was delivered yesterday. I have refunded your shipping fee.}
  - {suite: request_addressed, intended: 2, why: both questions are answered, inputs: *support}
  - suite: request_addressed
    intended: 0
    why: neither question is answered
    inputs: {<<: *support, answer: Our spring sale starts next week.}
  - {suite: continuation_makes_progress, intended: 2, why: it uses the number that was given, inputs: *support}
  - suite: continuation_makes_progress
    intended: 0
    why: it asks for the number again
    inputs: {<<: *support, effects: [], answer: Please tell me your order number.}

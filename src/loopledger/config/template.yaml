# The project file of loopledger. Every key is optional: with none, each free evaluator whose inputs are
# present runs. Take the "# " off the lines that you want. Paths start from this file's folder.

## Your agent's stages, in order. Blast radius (low, medium, high) sets the passes that `bringup` asks for.
# stages:
#   - plan
#   - retrieval
#   - name: act
#     blast_radius: high
#   - answer

## Files of golden cases: JSON, JSON Lines, YAML or CSV. A run names its case with `case_id`.
# cases: [cases.yaml]

## Gates check the tool calls that were really executed. A red gate is a hard fail.
# gates:
#   looks_before_it_acts:
#     stage: act
#     must_call: get_order
#     never_call: delete_account

## Your own evaluators: functions decorated with @loopledger.evaluators.evaluator.
# evaluators: [checks.py]

## The place and scale of scores that you record yourself. A value below the floor is a hard fail.
# metrics:
#   helpful: {stage: answer, scale: [0, 1, 2], floor: 1}

## Values derived from an iteration's scores.
# composites:
#   good_answer_rate: {when: helpful >= 1 and tool_errors == 0}

## The judge costs money and sends recorded text to Anthropic, so it is off until this key is here.
# judge:
#   daily_budget: 10
#   sample_rate: 100%

## A judge suite of your own.
# suites:
#   states_next_step:
#     stage: answer
#     question: Does the answer tell the customer what happens next?
#     inputs: [input, output]
#     anchors:
#       2: The next step and its timing are clear.
#       1: A next step is named, vaguely.
#       0: There is no next step.

## Settings of the shipped packs, or `false` to switch one off.
# packs:
#   diagnostic-loop: {k: 10}

## Which OpenTelemetry spans make up which stage.
# otlp:
#   stages:
#     retrieval: ["search *"]

## The monitor in `serve` and `worker` compares each window with the time before it.
# monitor:
#   windows: [20m, 2h, 24h]
#   baseline: 7d

## Credentials of well-known shapes are always masked. These are masked too.
# masking:
#   patterns: ['\bACCT-\d{8}\b']
#   fields: [card_number]

## An open iteration that is silent for this long is abandoned.
# abandon_after: 1h

## Runs of which nothing has arrived for this long are deleted. Without this key, nothing is.
# retention: 90d

# What each column of a panel is called, and how it is shown.

# Names
stage: {title: Stage, opens: stage}
first_failing_stage: {title: First fails at}
metric: {title: Suite or check, opens: metric}
cause: {title: Cause, opens: cause}
run_id: {title: Run, opens: run}
iteration: {title: Iteration}
kind: {title: Kind}
version: {title: Version}
measure: {title: Measure}
state: {title: State}
outcome: {title: Outcome}
source: {title: Spent by}
model: {title: Model}
origin: {title: Origin}
tool: {title: Tool}
level: {title: Level}
topic: {title: Topic}
offsets: {title: Offsets}
passes: {title: Passes in a row}
time: {title: Time, unit: time}

# Recorded text
sentence: {title: Finding, unit: prose}
explanation: {title: Why, unit: prose}
last_red: {title: Last red gate, unit: prose}
fix: {title: The usual fix, unit: prose}
reason: {title: Reason, unit: prose}
arguments: {title: Arguments, unit: code}
result: {title: Result, unit: code}
input: {title: Input, unit: code}

# Counts
n: {title: n, unit: count}
iterations: {title: Iterations, unit: count}
failures: {title: Failures, unit: count, tone: bad}
errored: {title: Ended in error, unit: count, tone: bad}
still_open: {title: Open, unit: count}
incomplete: {title: Incomplete, unit: count, tone: bad}
abandoned: {title: Abandoned, unit: count, tone: bad}
waiting: {title: Waiting for the judge, unit: count}
unknown: {title: Unknown, unit: count}
refused: {title: Inputs, unit: count}
calls: {title: Calls, unit: count}
unpriced: {title: Without a price, unit: count}
input_tokens: {title: Input tokens, unit: count}
output_tokens: {title: Output tokens, unit: count}

# Rates and means
failing: {title: With a hard fail, unit: percent, estimate: true, tone: bad}
passed_rate: {title: Runs passed, unit: percent, estimate: true, tone: good}
passing: {title: Without a hard fail, unit: percent, estimate: true, tone: good}
hard_fail_rate: {title: Hard fails, unit: percent, estimate: true, tone: bad}
own_rate: {title: Failed here first, unit: percent, estimate: true, tone: bad}
inherited_rate: {title: Inherited, unit: percent, estimate: true, tone: middling}
usable: {title: Usable, unit: percent, estimate: true, tone: good}
rate: {title: Share, unit: percent, estimate: true}
unscored_rate: {title: Unscored, unit: percent, estimate: true, tone: bad}
error_rate: {title: Errors, unit: percent, estimate: true, tone: bad}
quality: {title: Mean score, unit: share, estimate: true}
score: {title: Mean, unit: score, estimate: true}
zeros: {title: Scored 0, unit: percent, tone: bad}
ones: {title: Scored 1, unit: percent, tone: middling}
twos: {title: Scored 2, unit: percent, tone: good}
part: {title: Of all failures, unit: percent, tone: bad}
proved_below: {title: Failure rate proved below, unit: percent}
given: {title: Score, unit: score}

lag: {title: Lag, unit: seconds}
cost: {title: Cost, unit: usd}

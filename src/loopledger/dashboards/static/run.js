// One run: each iteration with its scores and their explanations, its steps and its tool calls.

function drawRun(run, iterationId) {
  const hasFailed = (node) => node.scores.some((score) => score.hard_fail) || node.triage;
  const opened = run.iterations.find((node) => node.iteration_id === iterationId) ?? run.iterations.find(hasFailed) ?? run.iterations[0];
  const passed = run.passed == null ? badge("outcome unknown") : run.passed ? badge("passed", "good") : badge("failed", "bad");
  const labels = Object.entries(run.labels).map(([key, value]) => badge(`${key}=${value}`));
  return [
    el("p.badges", null, passed, badge(run.state), run.case_id && badge(`case ${run.case_id}`), labels, el("span.quiet", null, format("time", run.time))),
    triageOf(run),
    scoresOf(run),
    run.iterations.map((node) => el("details.iteration", { open: node === opened }, iterationHeading(node), iterationBody(node))),
  ];
}

function iterationHeading(node) {
  const fails = node.scores.some((score) => score.hard_fail && score.source !== "human");
  return el(
    "summary.badges",
    null,
    el("b", null, `Iteration ${node.number}, ${node.kind}`),
    fails && badge(node.first_failing_stage ? `first fails at ${node.first_failing_stage}` : "hard fail", "bad"),
    node.state !== "complete" && badge(node.state, "middling"),
    node.status && node.status !== "ok" && badge(node.status, "middling"),
    node.duration_ms != null && el("span.quiet", null, seconds(node.duration_ms / 1000)),
  );
}

function iterationBody(node) {
  const unscored = Object.entries(node.not_scored).map(([evaluator, why]) => el("li", null, evaluator === "*" ? why : `${evaluator}: ${why}`));
  return [
    triageOf(node),
    recorded("Error", node.error),
    recorded("Input", node.input),
    scoresOf(node),
    node.not_scored["*"] ? note(`Not scored: ${node.not_scored["*"]}.`) : unscored.length > 0 && folded(`Evaluators that did not run (${unscored.length})`, el("ul", null, unscored)),
    node.steps.length > 0 && [el("h3", null, "Steps"), node.steps.map(stepOf)],
    node.effects.length > 0 && [el("h3", null, "Tool calls"), node.effects.map(effectOf)],
    recorded("Output", node.output),
    node.cut.length > 0 && note(`Shortened when it was recorded: ${node.cut.join(", ")}.`),
  ];
}

const folded = (summary, ...content) => el("details", null, el("summary", null, summary), content);
const recorded = (title, text) => text != null && [el("h3", null, title), el("pre", null, text)];
const triageOf = (node) => node.triage && note(el("b", null, `Cause: ${node.triage}. `), node.triage_evidence);

// What went wrong comes first and open; the rest is folded away.
function scoresOf({ scores }) {
  const needsReading = (score) => score.hard_fail || score.outcome === "error" || score.outcome === "skipped" || score.layer === "judge";
  const [open, rest] = [scores.filter(needsReading), scores.filter((score) => !needsReading(score))];
  const tableOf = (some) => table(["Stage", "Suite or check", "Score", "Why"].map((text) => el("th", null, text)), some.map(scoreRow));
  return [
    open.length > 0 && [el("h3", null, "Scores"), tableOf(open.toSorted((one, other) => other.hard_fail - one.hard_fail))],
    rest.length > 0 && folded(`${open.length ? "Other scores" : "Scores"} (${rest.length})`, tableOf(rest)),
  ];
}

function scoreRow(score) {
  const value = score.value == null ? badge(score.outcome.replace("_", " ")) : String(+score.value.toFixed(3));
  return el(
    "tr",
    null,
    el("td.quiet", null, score.stage),
    el("td.name", null, score.metric.split(/(?<=[_.])/).map((part) => [part, el("wbr")]), score.source === "human" && [" ", badge("human")]),
    el("td.text", null, value, score.hard_fail && [" ", badge("hard fail", "bad")]),
    el("td.prose", null, score.explanation),
  );
}

function stepOf(step) {
  const facts = [step.name, step.model, step.duration_ms != null && seconds(step.duration_ms / 1000), step.cost_usd != null && format("usd", step.cost_usd)];
  const summary = [step.stage || NO_STAGE, " ", step.status !== "ok" && badge(step.status, "middling"), " ", el("span.quiet", null, facts.filter(Boolean).join(" · "))];
  return folded(summary, recorded("Error", step.error), recorded("Input", step.input), recorded("Output", step.output));
}

function effectOf(effect) {
  const summary = [effect.tool, " ", effect.is_error && badge("error", "middling"), " ", el("span.quiet", null, effect.stage)];
  return folded(summary, recorded("Arguments", effect.arguments), recorded("Result", effect.result));
}

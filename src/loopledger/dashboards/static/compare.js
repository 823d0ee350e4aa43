// Two cohorts side by side: the answer of `locate`.

const WINDOWS = {
  "1h..": "the last hour",
  "25h..1h": "the day before the last hour",
  "24h..": "the last 24 hours",
  "48h..24h": "the 24 hours before those",
  "7d..": "the last 7 days",
  "14d..7d": "the 7 days before those",
};
const VERDICT_TONES = { degraded: "bad", no_change: "good", not_enough_data: "" };

function sidesOf(view) {
  return ["baseline", "candidate"].map((side, index) => chosen().get(side) ?? view.versions[index] ?? "");
}

function sidePickers(view) {
  if (REPORT) return el("span.quiet", null, `${REPORT.location.baseline.cohort} → ${REPORT.location.candidate.cohort}`);
  const [baseline, candidate] = sidesOf(view);
  const options = [["", "choose…"], ...view.labels.map((label) => [label, label]), ...Object.entries(WINDOWS)];
  return [
    picker("Baseline", options, baseline, (value) => go({ baseline: value, candidate })),
    picker("Candidate", options, candidate, (value) => go({ baseline, candidate: value })),
  ];
}

const level = (change, value) => format(change.measure === "mean" ? "score" : "percent", value);
const levels = (change) => (change ? `${level(change, change.baseline)} → ${level(change, change.candidate)}` : NONE);

function changeCell(change) {
  if (change?.change == null) return el("td.quiet", null, NONE);
  const text = (value) => {
    const bounded = Math.max(-change.unit, Math.min(change.unit, value));
    return change.measure === "mean" ? signed(bounded, 2) : signed(100 * bounded, 1);
  };
  return el(`td.figure.estimate.${change.moved ? "alarming" : ""}`, null, text(change.change), el("small", null, `${text(change.low)} to ${text(change.high)}`));
}

function drawLocation(location) {
  const tone = VERDICT_TONES[location.verdict];
  const rescore = location.not_compared.length > 0 && note(`Not compared, since different evaluator versions scored them: ${location.not_compared.join(", ")}. \`loopledger evaluate\` scores both again.`);
  return [
    el(`div.verdict.${tone}`, null, el("p.sentence", null, location.sentence), rescore),
    el("ol.stages", null, location.stages.map((stage) => stageBox(stage, location))),
    location.stages.length + location.worst.length > 0 &&
      el("details", null, el("summary", null, location.worst.length ? "The evidence, and the worst iterations" : "The evidence"), stageTable(location), worstTable(location)),
  ];
}

function stageBox(stage, location) {
  const { baseline, candidate } = stage;
  const inherits = location.verdict === "degraded" && candidate.inherited_fails / candidate.n - baseline.inherited_fails / baseline.n >= location.margin;
  const isFirst = stage.moved && stage.stage === (location.stage ?? "");
  const [kind, word] = isFirst ? ["first", "▼ quality is lost here"] : stage.moved ? ["also", "▼ also worse"] : inherits ? ["inherits", "inherits failures"] : ["", "no clear loss"];
  const name = stage.stage || NO_STAGE;
  const title = candidate.own_fails + candidate.inherited_fails > 0 ? link({ ...NO_DRAWER, stage: name }, name) : name;
  return el(
    `li.${kind}`,
    null,
    el("b", null, title),
    el("span.word", null, word),
    stage.hard_fail_rate && el("span", null, `fails ${levels(stage.hard_fail_rate)}`),
    el("span", null, `mean ${levels(stage.mean)}`),
  );
}

function stageTable(location) {
  const figure = (text) => el("td.figure", null, text);
  const fields = ["n", "own_fails", "inherited_fails", "left_out"];
  const headings = [
    el("th", null, "Stage"),
    ["n", "Own fails", "Inherited", "Left out"].map((text) => el("th.figure", null, text)),
    ["Change in mean", "Change in fails, points"].map((text) => el("th", null, text)),
  ];
  const stages = location.stages.map((stage) =>
    el(
      "tr",
      null,
      el("td", null, stage.stage || NO_STAGE),
      fields.map((field) => figure(`${count(stage.baseline[field])} → ${count(stage.candidate[field])}`)),
      [stage.mean, stage.hard_fail_rate].map(changeCell),
    ),
  );
  const shares = Object.entries(location.shares)
    .filter(([name, change]) => change.moved || !["missing_stages", "errored_runs"].includes(name))
    .map(([name, change]) => `${name.replace("_", " ")} ${levels(change)}${change.moved ? " (worse)" : ""}`);
  const sampled = ["baseline", "candidate"].filter((side) => location[side].sampled_one_in > 1);
  return [
    table(headings, stages),
    note(
      `A change is like for like: at the same kind${location.by_case ? ", case" : ""} and quality of earlier stages. `,
      `Iterations left out of the scores: ${shares.join(", ")}.`,
      sampled.map((side) => ` The ${side} is a sample of one run in ${location[side].sampled_one_in}.`),
    ),
  ];
}

function worstTable({ worst }) {
  return worst.length > 0 && drawTable({ columns: ["run_id", "kind", "given", "explanation"] }, worst.map((each) => ({ ...each, given: each.value })));
}

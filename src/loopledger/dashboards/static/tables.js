// The shapes that are text: findings, figures and tables.

const DISTRIBUTION = ["zeros", "ones", "twos"];
const STATE_TONES = { degraded: "bad", red: "bad", recovered: "good", promoted: "good" };
const isFigure = (column) => column.unit in FORMATS && column.unit !== "time";

function drawFinding(panel, [finding]) {
  const windows = { baseline: `${finding.baseline_since}..${finding.baseline_until}`, candidate: `${finding.since}..${finding.time}` };
  return el(
    `div.verdict.${STATE_TONES[finding.state]}`,
    null,
    el("p.sentence", null, finding.sentence),
    note(badge(finding.state, STATE_TONES[finding.state]), ` at ${format("time", finding.time)} `, !REPORT && link(windows, "Compare its two windows")),
  );
}

function drawStats(panel, [row]) {
  const tiles = panel.columns.map((name) => {
    const { title, unit, tone } = COLUMNS[name];
    const alarming = tone === "bad" && row[name] > 0;
    const figure = el(`dd.${alarming ? "alarming" : ""}`, null, format(unit, row[name]), el("small", null, interval(unit, row, name)));
    return el("div", null, el("dt", null, title), figure);
  });
  return el("dl.stats", null, tiles);
}

function table(headings, rows) {
  return el("div.scroll", null, el("table", null, el("thead", null, el("tr", null, headings)), el("tbody", null, rows)));
}

function drawTable(panel, rows) {
  const filled = (name) => rows.some((row) => row[name] != null && row[name] !== "");
  const names = panel.columns.filter((name) => !DISTRIBUTION.slice(1).includes(name) && filled(name));
  const headings = names.map((name) =>
    name === DISTRIBUTION[0]
      ? el("th", null, DISTRIBUTION.map((each) => el(`span.key.${COLUMNS[each].tone}`, null, COLUMNS[each].title)))
      : el(`th.${isFigure(COLUMNS[name]) && !hasBar(name) ? "figure" : ""}`, null, COLUMNS[name].title),
  );
  // Bars share one scale, which ends just past the longest.
  const top = Math.max(0.1, ...rows.flatMap((row) => names.filter(hasBar).map((name) => row[`${name}_high`] ?? row[name] ?? 0)));
  const grouped = names[0] === "stage" && new Set(rows.map((row) => row.stage)).size < rows.length;
  const lines = rows.map((row, index) => {
    const repeats = grouped && rows[index - 1]?.stage === row.stage;
    return el(`tr.${repeats ? "repeats" : ""}`, null, names.map((name, at) => (repeats && !at ? el("td") : cell(name, row, top))));
  });
  return table(headings, lines);
}

const hasBar = (name) => COLUMNS[name].unit === "percent" && Boolean(COLUMNS[name].estimate || COLUMNS[name].tone);

function cell(name, row, top) {
  const column = COLUMNS[name];
  const value = row[name];
  if (name === DISTRIBUTION[0]) return el("td", null, distribution(row));
  if (hasBar(name)) return el("td", null, barOf(name, row, top));
  if (isFigure(column)) return el("td.figure", null, format(column.unit, value), column.estimate && el("small", null, interval(column.unit, row, name)));
  if (name === "state") return el("td", null, badge(value, STATE_TONES[value]));
  if (column.unit === "prose") return el("td.prose", null, el("div.clamped", { title: value }, value));
  return el(`td.${column.unit}`, null, value && column.opens ? opening(column.opens, value, row) : format(column.unit, value));
}

function opening(what, value, row) {
  if (what === "run") return runLink(value, row.iteration_id);
  const hasFailures = row.hard_fail_rate || row.own_rate || row.inherited_rate || row.failures;
  return hasFailures ? link({ ...NO_DRAWER, [what]: value }, value) : value;
}

function barOf(name, row, top) {
  const value = row[name];
  if (value == null) return el("span.quiet", { title: "No floor, so no hard fails" }, NONE);
  const at = (share) => `${(100 * share) / top}%`;
  const [low, high] = [row[`${name}_low`], row[`${name}_high`]];
  const whisker = low != null && el("i.whisker", { style: { left: at(low), width: at(high - low) } });
  const track = el("span.track", { ariaHidden: "true" }, el(`i.${COLUMNS[name].tone}`, { style: { width: at(value) } }), whisker);
  return el(`span.measure.${value ? "" : "quiet"}`, null, el("b", null, percent(value)), track, el("small", null, interval("percent", row, name)));
}

function distribution(row) {
  if (row.zeros == null) return NONE;
  const title = DISTRIBUTION.map((name) => `${COLUMNS[name].title}: ${percent(row[name])}`).join(", ");
  const part = (name) => el(`i.${COLUMNS[name].tone}`, { style: { width: `${100 * row[name]}%` } }, row[name] >= 0.12 && `${Math.round(100 * row[name])}%`);
  return el("span.stack", { title, role: "img", ariaLabel: title }, DISTRIBUTION.map(part));
}

// The shapes that are text: findings, figures and tables.

const WORTH_A_LOOK = 0.01; // of the iterations
const FOLDED_ROWS = 16;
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
    const alarming = tone === "bad" && row[name] / (unit === "count" ? row.iterations : 1) >= WORTH_A_LOOK;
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
      : el(`th.${isFigure(COLUMNS[name]) && !hasBar(name) && !COLUMNS[name].estimate ? "figure" : ""}`, null, COLUMNS[name].title),
  );
  // Bars share one scale, which ends at the longest, but never makes a small rate look large.
  const top = Math.max(0.4, ...rows.flatMap((row) => names.filter(hasBar).map((name) => row[`${name}_high`] ?? row[name] ?? 0)));
  const grouped = names[0] === "stage" && new Set(rows.map((row) => row.stage)).size < rows.length;
  const lines = rows.map((row, index) => {
    const repeats = grouped && rows[index - 1]?.stage === row.stage;
    return el(`tr.${repeats ? "repeats" : ""}`, null, names.map((name, at) => (repeats && !at ? el("td") : cell(name, row, top, rows))));
  });
  if (lines.length <= FOLDED_ROWS + 2 || !panel.name) return table(headings, lines);
  const more = el("details.more", null, el("summary", null, `All ${lines.length} rows`));
  for (const line of lines.slice(FOLDED_ROWS)) line.classList.add("further");
  return [table(headings, lines), more];
}

const hasBar = (name) => COLUMNS[name].unit === "percent" && Boolean(COLUMNS[name].estimate || COLUMNS[name].tone);

function cell(name, row, top, rows) {
  const column = COLUMNS[name];
  const value = row[name];
  if (name === DISTRIBUTION[0]) return el("td", null, distribution(row));
  if (hasBar(name)) return el("td", null, barOf(name, row, top));
  if (isFigure(column)) return el(`td.figure.${column.estimate ? "estimate" : ""}`, null, format(column.unit, value), column.estimate && el("small", null, interval(column.unit, row, name)));
  if (name === "state") return el("td", null, badge(value, STATE_TONES[value]));
  if (column.unit === "prose") return el("td.prose", null, el("div.clamped", { title: value }, value));
  const text = format(column.unit, value);
  return el(`td.${column.unit}`, { title: text.length > 40 ? text : "" }, value && column.opens ? opening(name, row, rows) : text);
}

// A name is a link only if there are failures behind it.
function opening(name, row, rows) {
  if (COLUMNS[name].opens === "run") return runLink(row[name], row.iteration_id);
  const fails = (each) => each[name] === row[name] && (each.hard_fail_rate || each.own_rate || each.inherited_rate || each.failures);
  return rows.some(fails) ? link({ ...NO_DRAWER, [COLUMNS[name].opens]: row[name] }, row[name]) : row[name];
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

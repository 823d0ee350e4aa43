// The shapes over time: the heat map and lines.

const HEAT_STEPS = [5, 15, 30, 50]; // in percent
const FEW = 5; // a cell with fewer iterations is drawn small
const DASHES = [[], [], [7, 4], [2, 3], [], [7, 4], [2, 3]]; // lines differ by more than their colour

function seriesOf(rows) {
  const ordered = rows.toSorted((one, other) => one.position - other.position);
  return Map.groupBy(ordered, (row) => row.series);
}

const bucketOf = (row) => Date.parse(row.bucket);

// The first and last bucket of every chart. A silence up to now shows as a gap, unless that would dwarf the data.
function bucketsOf(view) {
  if (!view.first) return [];
  const [first, last, now] = [Date.parse(view.first), Date.parse(view.last), Date.now()];
  const isLive = !REPORT && !view.until && last < now && now - last < last - first;
  return [first, isLive ? now : last].map((end) => Math.floor(end / view.step_ms) * view.step_ms);
}

function spanOf(rows, view) {
  const all = [...bucketsOf(view), bucketOf(rows[0]), bucketOf(rows.at(-1))];
  return [Math.min(...all), Math.max(...all)];
}

function showTip(x, y, ...content) {
  const tip = fill(byId("tip"), content);
  tip.hidden = false;
  tip.style.left = `${Math.max(8, x + 16 + tip.offsetWidth > innerWidth ? x - 16 - tip.offsetWidth : x + 16)}px`;
  tip.style.top = `${Math.max(8, Math.min(y + 12, innerHeight - tip.offsetHeight - 8))}px`;
}

const hideTip = () => (byId("tip").hidden = true);

function reading(name, row) {
  const { unit } = COLUMNS[name];
  const details = [interval(unit, row, name), row.n != null && `n = ${count(row.n)}`].filter(Boolean).join(", ");
  return format(unit, row[name]) + (details && ` (${details})`);
}

function drawHeatmap(panel, rows, view) {
  const [name] = panel.columns;
  const step = view.step_ms;
  const [first, last] = spanOf(rows, view);
  const buckets = Array.from({ length: (last - first) / step + 1 }, (_, index) => first + index * step);
  const lines = [...seriesOf(rows)].map(([stage, own]) => {
    const found = new Map(own.map((row) => [bucketOf(row), row]));
    const label = own.some((row) => row[name]) ? link({ ...NO_DRAWER, stage }, stage) : stage;
    return [el("span.stage", { title: stage }, label), buckets.map((bucket) => heatCell(name, found.get(bucket), bucket, step))];
  });
  const every = Math.ceil(buckets.length / 8);
  const ticks = buckets.map((bucket, index) => {
    const newDay = step < DAY && (!index || iso(bucket).slice(0, 10) !== iso(bucket - every * step).slice(0, 10));
    const shown = index % every === 0 && (!index || index + every / 2 < buckets.length);
    return el("span.tick", null, shown && el("span", null, clock(bucket, step), el("br"), newDay && iso(bucket).slice(0, 10)));
  });
  const swatch = (kind, text) => el("span", null, el(`i.cell.${kind}`), text);
  const legend = [0, ...HEAT_STEPS].map((from, level) => swatch(`heat-${level}`, level ? `${from}% or more` : `under ${HEAT_STEPS[0]}%`));
  return [
    el("div.scroll", null, el("div.heat", { style: { "--buckets": buckets.length } }, lines, el("span"), ticks)),
    el("div.legend", null, legend, swatch("heat-3.few", `fewer than ${FEW} iterations`), swatch("gap", "no data"), el("span.step", null, `A cell is ${seconds(step / 1000)}. Click one for its failing iterations.`)),
  ];
}

function heatCell(name, row, bucket, step) {
  if (!row) return el("span.cell.gap");
  const rounded = Math.round(100 * row[name]);
  const when = REPORT ? {} : { from: iso(bucket), to: iso(bucket + step) };
  const cell = row[name] ? link({ ...NO_DRAWER, stage: row.series, ...when }, el("span", null, rounded || "<1")) : el("span", { role: "img" });
  cell.classList.add("cell", `heat-${HEAT_STEPS.filter((from) => rounded >= from).length}`);
  cell.classList.toggle("few", row.n < FEW);
  cell.ariaLabel = `${row.series}, ${period(bucket, step)}: ${reading(name, row)}`;
  cell.onmouseenter = cell.onfocus = () => {
    const box = cell.getBoundingClientRect();
    showTip(box.right - 8, box.bottom - 8, el("b", null, row.series), el("div.quiet", null, period(bucket, step)), `${COLUMNS[name].title}: ${reading(name, row)}`);
  };
  cell.onmouseleave = cell.onblur = hideTip;
  return cell;
}

function drawLines(panel, rows, view) {
  const [name] = panel.columns;
  const step = view.step_ms;
  const [first, last] = spanOf(rows, view);
  // Data from one moment, such as a file without times, makes no line.
  if (first === last) return drawTable({ columns: ["measure", name, "n"] }, rows.map((row) => ({ ...row, measure: row.series })));
  const taken = new Set(rows.map(bucketOf));
  // An empty bucket after each run of full ones breaks the lines there.
  const times = [...new Set([...taken].flatMap((time) => [time, time + step]))].sort((one, other) => one - other);
  const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);
  const lines = [...seriesOf(rows)].map(([label, own], index) => ({
    label,
    tint: `--line-${index % DASHES.length}`,
    dash: DASHES[index % DASHES.length],
    found: new Map(own.map((row) => [bucketOf(row), row])),
  }));
  const key = (line) => el(`span.line.${line.dash.length ? (line.dash[0] > 2 ? "dashed" : "dotted") : ""}`, { style: { "--tint": `var(${line.tint})` } }, line.label);
  const axis = { stroke: colour("--quiet"), font: "11px system-ui, sans-serif", ticks: { show: false }, grid: { stroke: colour("--rule"), width: 1 } };
  const options = {
    width: 0,
    height: 230,
    ms: 1,
    tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC"),
    legend: { show: false },
    padding: [10, 24, 0, 0],
    cursor: { y: false, drag: { x: !REPORT, setScale: false } },
    scales: { x: { range: [first - step / 2, last + step / 2] }, y: { range: (_, low, high) => valueRange(COLUMNS[name].unit, high) } },
    axes: [
      { ...axis, space: 100, size: 30, grid: { show: false }, values: (_, ticks, index, space, gap) => ticks.map((tick) => (gap < step && tick % step ? "" : clock(tick, tick % DAY ? Math.max(gap, step) : DAY))) },
      { ...axis, size: 58, values: (_, ticks) => ticks.map((tick) => tickText(COLUMNS[name].unit, tick)) },
    ],
    series: [{}, ...lines.map((line) => ({ stroke: colour(line.tint), width: 1.75, dash: line.dash, points: { show: true, size: taken.size > 2 ? 4 : 8, fill: colour(line.tint) } }))],
    hooks: {
      setCursor: [
        ({ cursor, over }) => {
          const time = times[cursor.idx];
          if (!taken.has(time) || !over.matches(":hover")) return hideTip();
          const box = over.getBoundingClientRect();
          const readings = lines.filter((line) => line.found.has(time)).map((line) => el("div", null, key(line), " ", el("b", null, reading(name, line.found.get(time)))));
          showTip(box.left + cursor.left, box.top + cursor.top, el("div.quiet", null, period(time, step)), readings);
        },
      ],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width > 5) go({ period: [left, left + width].map((x) => iso(plot.posToVal(x, "x"))).join("..") });
        },
      ],
    },
  };
  const data = [times, ...lines.map((line) => times.map((time) => line.found.get(time)?.[name] ?? null))];
  const holder = el("div.plot", { role: "img", ariaLabel: panel.title });
  holder.plot = new uPlot(options, data, holder);
  const watcher = new ResizeObserver(() => {
    if (holder.isConnected) return holder.plot.setSize({ width: holder.clientWidth, height: options.height });
    watcher.disconnect();
    holder.plot.destroy();
  });
  watcher.observe(holder);
  return [holder, el("div.legend", null, lines.map(key))];
}

function valueRange(unit, high) {
  const full = { percent: high > 0.4 ? 1 : 0.1, share: 1, score: 2 }[unit] ?? 0;
  return [0, high <= full ? full || 1 : high * 1.1];
}

function tickText(unit, value) {
  if (unit === "percent") return `${+(100 * value).toFixed(1)}%`;
  return unit === "count" && !Number.isInteger(value) ? "" : value ? format(unit, value) : "0";
}

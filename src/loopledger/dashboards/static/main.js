// Lays out the chosen dashboard, its filters and the drawer, and keeps them fresh.

const REFRESH_MS = 30_000;
const SHAPES = { finding: drawFinding, stats: drawStats, table: drawTable, heatmap: drawHeatmap, lines: drawLines };
const PERIODS = { "1h..": "Last hour", "6h..": "Last 6 hours", "24h..": "Last 24 hours", "7d..": "Last 7 days", "30d..": "Last 30 days", "..": "All time" };
const FAILING = BOARDS.flatMap((board) => board.panels).find((panel) => panel.name === "failing");

const shown = { choices: null, board: null, question: null, view: null, updated: null };
let loading = new AbortController();
let drawerLoading = new AbortController();
let nextRefresh;

function picker(title, options, value, onPick) {
  const unlisted = value.includes("..") && !value.includes("=") ? value.replace(/\.\d+Z|Z/g, "").replaceAll("T", " ").replace("..", " to ") : value;
  const all = options.some(([each]) => each === value) ? options : [...options, [value, unlisted]];
  const select = el("select", { ariaLabel: title, onchange: () => onPick(select.value) }, all.map(([each, text]) => el("option", { value: each, selected: each === value }, text)));
  return el("label", null, title, select);
}

// A refresh leaves alone what has not changed, and with it the reader's focus and selection.
function update(element, content, draw) {
  const signature = JSON.stringify(content);
  if (element.signature === signature) return;
  const wasOpen = element.querySelector("details")?.open;
  element.signature = signature;
  fill(element, draw());
  if (wasOpen) element.querySelector("details")?.setAttribute("open", "");
}

function drawFilters(view, period) {
  if (REPORT) return el("span", null, `Project ${view.project}`, !REPORT.cohort.startsWith("project ") && `, ${REPORT.cohort}`);
  const named = (names) => names.map((name) => [name, name]);
  const labels = chosen().getAll("label");
  const keyOf = (label) => label.split("=")[0];
  const keys = [...new Set(view.labels.map(keyOf))];
  const without = (label) => labels.filter((each) => keyOf(each) !== keyOf(label));
  const uses = (...placeholders) => shown.board.panels.some((panel) => placeholders.some((name) => panel.sql.includes(`{${name}}`)));
  return [
    picker("Project", named(view.projects), view.project, (project) => go({ project, label: null, baseline: null, candidate: null })),
    picker("Period", Object.entries(PERIODS), period, (period) => go({ period })),
    uses("cohort", "rated") && picker("Kind", [["", "All"], ...named(["initial", "continuation"])], chosen().get("kind") ?? "", (kind) => go({ kind: kind || null })),
    picker("Label", [["", labels.length ? "Add…" : "All"], ...named(view.labels)], "", (label) => go({ label: [...without(label), label] })),
    labels.map((label) => el("button.chip", { ariaLabel: `Remove ${label}`, onclick: () => go({ label: without(label) }) }, `${label} ✕`)),
    uses("by") && keys.some((key) => key !== "version") && picker("Compare by", named(keys), chosen().get("by") ?? "version", (by) => go({ by, baseline: null, candidate: null })),
    el("input", { placeholder: "Open a run by its id", ariaLabel: "Open a run by its id", onkeydown: openTypedRun }),
    el("button", { onclick: refresh }, "Refresh"),
  ];
}

function openTypedRun(event) {
  if (event.key !== "Enter" || !event.target.value.trim()) return;
  event.preventDefault();
  go({ run: event.target.value.trim() });
}

function card(name, title, description, wide) {
  const heading = el("div.heading", null, el("h2", null, title), el("div.controls"));
  return el(`section.card.${wide ? "wide" : ""}`, { id: name }, heading, el("div.body", null, note("Loading…")), el("p.description", null, description));
}

function layOut(board) {
  const cards = board.panels.filter((panel) => !panel.grafana_only).map((panel) => Object.assign(card(panel.name, panel.title, panel.description, panel.wide), { hidden: panel.optional }));
  if (board === BOARDS[0] && (!REPORT || REPORT.location)) cards.splice(1, 0, card("location", "Compare", "", true));
  fill(byId("board"), el("section.card.wide", { id: "nothing", hidden: true }), cards);
  fill(byId("left-out"));
  document.title = `${board.title} · loopledger`;
}

// A panel that cannot be loaded shows that, and never its old numbers. Returns whether it was loaded.
async function load(section, answer, draw, signal, alsoDrawn) {
  const body = section.querySelector(".body");
  try {
    const result = await answer;
    if (!signal.aborted) update(body, [result, alsoDrawn], () => draw(result));
    return true;
  } catch (error) {
    if (signal.aborted) return false;
    section.hidden = false;
    update(body, error.message, () => el("p.problem", { role: "alert" }, error.message));
    return false;
  }
}

function loadPanel(panel, question, view, signal) {
  const section = byId(panel.name);
  const draw = (rows) => {
    section.hidden = !rows.length && (panel.optional || !view.first);
    return rows.length ? SHAPES[panel.shape](panel, rows, view) : note(panel.empty);
  };
  return load(section, ask("panel", { ...question, panel: panel.name }, signal), draw, signal, [view.step_ms, bucketsOf(view)]);
}

function loadLocation(question, view, signal) {
  const section = byId("location");
  if (!section) return true;
  const sides = sidesOf(view);
  section.hidden = !view.first && !sides.every(Boolean);
  update(section.querySelector(".controls"), [sides, view.labels], () => sidePickers(view));
  const [baseline, candidate] = sides.map(filtersOf);
  if (REPORT || sides.every(Boolean)) return load(section, ask("location", { ...question, baseline, candidate }, signal), drawLocation, signal);
  return load(section, null, () => note("Choose two labels or two periods, to see whether a stage got worse and which."), signal);
}

// Where nothing is chosen, it opens on data: the last day or else all time, of the server's project or else another.
async function loadView(filters, signal) {
  const given = chosen().get("period");
  let period = given ?? "24h..";
  const look = () => ask("overview", { ...filters, ...filtersOf(period) }, signal);
  let view = await look();
  if (!filters.project && view.projects.length && !view.projects.includes(view.project)) {
    filters.project = view.projects[0];
    view = await look();
  }
  if (!view.first && !given) {
    period = "..";
    view = await look();
  }
  return [view, period];
}

function drawNothing(view) {
  const advice = "Record an agent with the SDK, or load files with `loopledger import`.";
  const text = REPORT || view.projects.length ? [el("h2", null, "No runs match these filters")] : [el("h2", null, "The ledger has no runs yet"), note(advice)];
  fill(byId("nothing"), text).hidden = Boolean(view.first);
}

async function refresh() {
  clearTimeout(nextRefresh);
  loading.abort();
  const { signal } = (loading = new AbortController());
  const choice = chosen();
  const board = BOARDS.find((each) => each.name === choice.get("board")) ?? BOARDS[0];
  if (board !== shown.board) layOut((shown.board = board));
  fill(byId("tabs"), BOARDS.map((each) => Object.assign(link({ board: each.name }, each.title), { title: each.description, ariaCurrent: each === board ? "page" : null })));
  document.body.ariaBusy = "true";
  let problem = "";
  try {
    const filters = { project: choice.get("project"), kind: choice.get("kind"), labels: choice.getAll("label"), by: choice.get("by") ?? undefined };
    const [view, period] = await loadView(filters, signal);
    if (signal.aborted) return;
    const question = { ...filters, since: view.since, until: view.until, step_ms: view.step_ms };
    const isFirst = !shown.question;
    Object.assign(shown, { question, view });
    if (isFirst) showDrawer();
    update(byId("filters"), [board.name, filters, period, view.project, view.projects, view.labels], () => drawFilters(view, period));
    drawNothing(view);
    const panels = board.panels.filter((panel) => !panel.grafana_only);
    const loaded = await Promise.all([loadLocation(question, view, signal), ...panels.map((panel) => loadPanel(panel, question, view, signal))]);
    if (signal.aborted) return;
    const leftOut = panels.filter((panel) => view.first && byId(panel.name).hidden);
    fill(byId("left-out"), leftOut.length > 0 && "Left out for lack of data. ", leftOut.map((panel) => el("span", null, el("b", null, `${panel.title}: `), `${panel.empty} `)));
    if (loaded.every(Boolean)) shown.updated = Date.now();
    else problem = "Some panels could not be loaded.";
    document.body.classList.remove("stale");
  } catch (error) {
    if (signal.aborted) return;
    problem = error.message + (shown.updated ? ` What you see is from ${clock(shown.updated, 1000)} UTC.` : "");
    document.body.classList.add("stale");
  }
  document.body.ariaBusy = "false";
  document.body.classList.remove("changing");
  fill(byId("status"), problem ? el("span.problem", null, problem) : freshness());
  if (!REPORT) nextRefresh = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

function freshness() {
  if (REPORT) return `Report of ${format("time", REPORT.made)} UTC`;
  const age = shown.view.last && Math.max(1, Math.round((shown.updated - Date.parse(shown.view.last)) / 1000));
  return `${age ? `Newest iteration ${seconds(age)} ago · ` : ""}Updated ${clock(shown.updated, 1000)} UTC`;
}

function showDrawer() {
  drawerLoading.abort();
  const { signal } = (drawerLoading = new AbortController());
  const choice = chosen();
  const drawer = byId("drawer");
  const what = ["stage", "metric", "cause"].find((key) => choice.has(key));
  const run = choice.get("run");
  if (!shown.question || (!what && !run)) return drawer.close();
  const title = run ? `Run ${run}` : `${what === "cause" ? "Failures caused by" : what === "stage" ? "Hard fails at" : "Hard fails on"} ${choice.get(what)}`;
  const back = run && what && link({ run: null, iteration: null }, "← Failing iterations");
  const close = el("button", { onclick: () => go(NO_DRAWER) }, "Close");
  fill(drawer, el("div.sheet", null, el("div.heading", null, el("h2", { id: "drawer-title" }, title), el("div.controls", null, back, close)), el("div.body", null, note("Loading…"))));
  hideTip();
  if (!drawer.open) drawer.showModal();
  if (run) return load(drawer, ask("run", { project: shown.view.project, focus: { run } }, signal), (node) => drawRun(node, choice.get("iteration")), signal);
  load(drawer, ask("panel", { ...narrowed(shown.question, choice), panel: FAILING.name, focus: { [what]: choice.get(what) } }, signal), (rows) => drawFailing(rows, choice), signal);
}

// A cell at the edge of the period counts only its part inside it.
function narrowed(question, choice) {
  const inOrder = (...moments) => moments.filter(Boolean).sort((one, other) => Date.parse(one) - Date.parse(other));
  return { ...question, since: inOrder(question.since, choice.get("from")).at(-1), until: inOrder(question.until, choice.get("to"))[0] };
}

function drawFailing(rows, choice) {
  const [from, to] = [choice.get("from"), choice.get("to")].map(Date.parse);
  const many = rows.length === 50 ? "The newest 50" : `All ${rows.length}`;
  if (!rows.length) return note(FAILING.empty);
  return [note(`${many} of ${from ? period(from, to - from) : "the whole period"}`), drawTable({ columns: FAILING.columns }, rows)];
}

function navigate() {
  const choices = address(NO_DRAWER);
  if (choices !== shown.choices) {
    Object.assign(shown, { choices, question: null });
    document.body.classList.add("changing");
    refresh();
  }
  showDrawer();
}

byId("drawer").oncancel = () => go(NO_DRAWER);
byId("drawer").onclick = ({ target, currentTarget }) => void (target === currentTarget && go(NO_DRAWER));
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => REPORT || document.hidden || refresh());
navigate();

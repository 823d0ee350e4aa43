// The address holds all that is chosen, so that any view can be linked to. Data comes from `serve`, or from the report itself.

const { boards: BOARDS, columns: COLUMNS, report: REPORT } = JSON.parse(byId("data").textContent);
const DRAWER_KEYS = ["stage", "metric", "cause", "from", "to", "run", "iteration"];
const NO_DRAWER = Object.fromEntries(DRAWER_KEYS.map((key) => [key, null]));

const chosen = () => new URLSearchParams(location.hash.slice(1));

function address(changes) {
  const next = chosen();
  for (const [key, values] of Object.entries(changes)) {
    next.delete(key);
    for (const value of [values ?? []].flat()) next.append(key, value);
  }
  return `#${next}`;
}

const go = (changes) => (location.hash = address(changes));

// The address is made again on a click, since the choices may have changed since the link was drawn.
function link(changes, ...children) {
  const anchor = el("a", { href: address(changes) }, children);
  anchor.onclick = () => void (anchor.href = address(changes));
  return anchor;
}

function runLink(run, iteration) {
  if (REPORT && !Object.hasOwn(REPORT.runs, run)) return el("span", { title: "Not in this file: loopledger show RUN" }, run);
  return link({ run, iteration }, run);
}

// `KEY=VALUE`, or `FROM..TO` with either end open, as on the command line.
function filtersOf(text) {
  if (text.includes("=")) return { labels: [text] };
  const [since, until] = text.split("..");
  return { since: since || null, until: until || null };
}

const FROM_REPORT = {
  overview: () => REPORT.overview,
  location: () => REPORT.location,
  run: ({ focus }) => (Object.hasOwn(REPORT.runs, focus.run) ? REPORT.runs[focus.run] : null),
  panel: ({ panel, focus }) => (focus ? (REPORT.failing[Object.entries(focus)[0].join("=")] ?? []) : REPORT.panels[panel]),
};

async function ask(what, question, signal) {
  if (REPORT) return FROM_REPORT[what](question) ?? Promise.reject(new Error("This report does not hold that."));
  const url = new URL(`page/${what}?${new URLSearchParams({ q: JSON.stringify(question) })}`, location.origin + location.pathname);
  const reply = await fetch(url, { signal }).catch(() => Promise.reject(new Error("The server does not answer.")));
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

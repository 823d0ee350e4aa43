// Elements and formats. A string only ever becomes a text node, so recorded text cannot become markup.

const byId = (id) => document.getElementById(id);

function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const { style, ...rest } = properties ?? {};
  const element = Object.assign(document.createElement(tag), rest);
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(style ?? {})) element.style.setProperty(key, value);
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return element;
}

const NONE = "–";
const DAY = 86_400_000;
const NO_STAGE = "(no stage)";

const iso = (moment) => new Date(moment).toISOString();
const count = (value) => value.toLocaleString("en-US");
const signed = (value, digits) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits);

function seconds(value) {
  if (value < 1) return `${+(value * 1000).toPrecision(3)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => value >= 2 * size) ?? [1, "s"];
  return `${+(value / size).toFixed(value < 10 * size ? 1 : 0)} ${unit}`;
}

// Rounding never turns "some" into "none", or "most" into "all".
function percent(value) {
  if (value > 0 && value < 0.0005) return "<0.1%";
  return value < 1 && value > 0.9995 ? ">99.9%" : `${(100 * value).toFixed(1)}%`;
}

const FORMATS = {
  count,
  percent,
  seconds,
  share: (value) => value.toFixed(2),
  score: (value) => value.toFixed(2),
  usd: (value) => "$" + (value >= 0.1 || !value ? value.toFixed(2) : String(+value.toPrecision(3))),
  time: (value) => iso(value).slice(0, 19).replace("T", " "),
};

const format = (unit, value) => (value == null ? NONE : (FORMATS[unit] ?? String)(value));

function interval(unit, row, name) {
  const [low, high] = [row[`${name}_low`], row[`${name}_high`]];
  return row[name] == null || low == null ? "" : `${format(unit, low).replace("%", "")}–${format(unit, high)}`;
}

// As exact as buckets of this size need.
function clock(moment, step) {
  const text = iso(moment);
  if (step >= DAY) return text.slice(0, 10);
  return text.slice(11, step >= 60_000 ? 16 : step >= 1000 ? 19 : 22);
}

function period(since, step) {
  const day = step >= DAY ? "" : `${iso(since).slice(0, 10)} `;
  return `${day}${clock(since, step)} to ${clock(since + step, step)}`;
}

const badge = (text, tone = "") => el(`span.badge.${tone}`, null, text);
const note = (...text) => el("p.note", null, text);

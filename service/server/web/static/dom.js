// Helpers that build DOM elements and format values. A string only ever becomes a text node or an attribute's value, so
// stored text is never parsed as markup.

const nonEmpty = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/**
 * Creates an element, as in `h("p.muted", {title: "…"}, "text")`.
 * The attributes are optional, and empty children are dropped.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = setAttributes(document.createElement(tag), rest[0]?.constructor === Object ? rest.shift() : {});
  element.classList.add(...classes.filter(Boolean));
  return setChildren(element, rest);
}

export const svg = (tag, attributes = {}) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

/**
 * Replaces the children. The focus moves to the new control with the same `data-key` or text as the old, or else to the
 * element. A `details` stays open if it has the same `data-key`.
 */
export function setChildren(element, ...children) {
  const name = (control) => control.dataset.key ?? control.textContent;
  const focused = element.contains(document.activeElement) && document.activeElement;
  const opened = element.firstChild ? [...element.querySelectorAll("details[open]")].map(name) : [];
  element.replaceChildren(...nonEmpty(children));
  for (const details of opened.length ? element.querySelectorAll("details") : []) {
    details.open = opened.includes(name(details));
  }
  if (focused && !focused.isConnected) {
    const controls = [...element.querySelectorAll("a, button, summary")];
    (controls.find((control) => name(control) === name(focused)) ?? element).focus({ preventScroll: true });
  }
  return element;
}

/** Returns the first `count` items, and the rest behind a line that opens them. */
export const folded = (key, items, count) => [
  items.slice(0, count),
  items.length > count &&
    h(
      "details.folded",
      { "data-key": key },
      h("summary.muted", `and ${formatNumber(items.length - count)} more`),
      items.slice(count),
    ),
];

export const disclosure = (key, summary, content) =>
  h("details.muted", { "data-key": key }, h("summary", summary), content);

/** Creates a side panel. It takes the focus when it is clicked, so that the arrow keys scroll it. */
export const sidePanel = (label, ...children) => h("aside.panel", { "aria-label": label, tabindex: 0 }, children);

export function section(title, ...children) {
  return nonEmpty(children).length ? h("section", h("h3", title), children) : null;
}

export function definitionList(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => nonEmpty([value]).length);
  return h(
    "dl.facts",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

export const emptyState = (title, text, command) =>
  h("div.empty", h("h2", title), h("p", text), command && h("code", command));

/** Shows what a message has between backticks as code. */
export const withCode = (text = "") => text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h("code", piece) : piece));

export const errorState = (error) =>
  h("div.empty.failed", { role: "alert" }, h("h2", error.message), h("p", withCode(error.fix)));

export const formatNumber = (value) => value.toLocaleString("en");

export const pluralize = (value, one, many = `${one}s`) => `${formatNumber(value)} ${value === 1 ? one : many}`;

const SECONDS_PER_UNIT = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
// Beyond this a date is shown, because all of a year's history would otherwise be "10 months ago".
const RECENT_SECONDS = 30 * 86400;
const dates = new Intl.DateTimeFormat("en", { dateStyle: "medium" });
const relative = new Intl.RelativeTimeFormat("en");

export function relativeTime(moment) {
  if (!moment) return null;
  const seconds = (Date.now() - new Date(moment)) / 1000;
  const [unit, size] = SECONDS_PER_UNIT.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const ago = unit ? relative.format(-Math.trunc(seconds / size), unit) : "just now";
  const words = seconds > RECENT_SECONDS ? dates.format(new Date(moment)) : ago;
  return h("time", { datetime: moment, title: new Date(moment).toLocaleString() }, words);
}

export function debounce(action, milliseconds, signal) {
  let timer;
  signal.addEventListener("abort", () => clearTimeout(timer));
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

/** Returns the item `step` places after `index`, or the first item if `index` is negative. */
export const adjacentItem = (items, index, step) => items[index < 0 ? 0 : index + step];

// Builds elements. A string only ever becomes a text node or an attribute's value, so stored text is never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function dress(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** `h("p.muted", {title: "…"}, "text", child)`. The attributes may be left out, and empty children are dropped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = dress(document.createElement(tag), rest[0]?.constructor === Object ? rest.shift() : {});
  element.classList.add(...classes.filter(Boolean));
  return fill(element, rest);
}

export const svg = (tag, attributes = {}) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

/** Replaces the children. If one of them had the focus, its like among the new ones gets it. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...present(children));
  if (focused && !focused.isConnected) {
    const name = (control) => control.dataset.key ?? control.textContent;
    [...element.querySelectorAll("a, button")].find((control) => name(control) === name(focused))?.focus();
  }
  return element;
}

export function section(title, ...children) {
  return present(children).length ? h("section", h("h3", title), children) : null;
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => present([value]).length);
  return h(
    "dl.facts",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

export const empty = (title, text, command) =>
  h("div.empty", h("h2", title), h("p", text), command && h("code", command));

export const failure = (error) => h("div.empty.failed", { role: "alert" }, h("h2", error.message), h("p", error.fix));

export const number = (value) => value.toLocaleString("en");

export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

const UNITS = [
  ["year", 31536000],
  ["month", 2592000],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en");

export function ago(moment) {
  if (!moment) return null;
  const seconds = (Date.now() - new Date(moment)) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const words = unit ? relative.format(-Math.trunc(seconds / size), unit) : "just now";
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

/** The item `step` places from the one at `index`, or the first if none is chosen. */
export const neighbour = (items, index, step) => items[index < 0 ? 0 : index + step];

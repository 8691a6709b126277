// All that a view shows is in the address: #/graph?project=shop&event=e123.

import { query } from "./api.js";
import { h } from "./dom.js";

export function route() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { ...Object.fromEntries(new URLSearchParams(search)), view };
}

export const address = ({ view, ...fields }) => `#/${view}?${query({ project: route().project, ...fields })}`;

/** Changes part of the address. Typing replaces the entry in the history, so that Back stays useful. */
export function go(changes, { replace = false } = {}) {
  const next = address({ ...route(), ...changes });
  if (next === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", next);
  dispatchEvent(new Event("hashchange"));
}

/** The address of an event or a memory. Within its own view the filters stay. */
export function addressOf(id, project = route().project) {
  const target = id.startsWith("e") ? { view: "graph", event: id } : { view: "memories", memory: id };
  const now = route();
  return address({ ...(now.view === target.view && now.project === project && now), ...target, project });
}

export const link = (id, label, project) => h("a", { href: addressOf(id, project) }, label);

/** Shows the address's value in a field, unless the user is typing there. */
export function reflect(field, value) {
  if (document.activeElement !== field) field.value = value ?? "";
}

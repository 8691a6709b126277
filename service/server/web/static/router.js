// Reads and changes the URL's hash, which holds all of a view's state: #/graph?project=shop&event=e123.

import { queryString } from "./api.js";
import { h } from "./dom.js";

export function currentRoute() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { ...Object.fromEntries(new URLSearchParams(search)), view };
}

export const routeUrl = ({ view, ...fields }) =>
  `#/${view}?${queryString({ project: currentRoute().project, ...fields })}`;

/** Changes some fields of the route. Callers pass `replace` while the user types, so that Back skips those steps. */
export function navigate(changes, { replace = false } = {}) {
  const next = routeUrl({ ...currentRoute(), ...changes });
  if (next === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", next);
  dispatchEvent(new Event("hashchange"));
}

export const recordRoute = (id) =>
  id.startsWith("e") ? { view: "graph", event: id } : { view: "memories", memory: id };

/** Returns the URL of an event or a memory. The filters are kept if it is in the current view and project. */
export function recordUrl(id, owner) {
  const target = recordRoute(id);
  const now = currentRoute();
  // Every project lists the global memories too.
  const project = !owner || (owner === "global" && target.memory) ? now.project : owner;
  return routeUrl({ ...(now.view === target.view && now.project === project && now), ...target, project });
}

/** A link to the inbox's card for an event that asks, or that is held. */
export const inboxLink = (event) => h("a", { href: routeUrl({ view: "inbox", event }) }, "Answer in the inbox");

export const recordLink = (id, label, project) => h("a", { href: recordUrl(id, project) }, label);

/** Copies a value from the route into an input field, unless the user is typing there. */
export function syncField(field, value) {
  if (document.activeElement !== field) field.value = value ?? "";
}

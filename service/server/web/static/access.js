// Who uses the page, and what their token allows. The service enforces it; the page only avoids offering what would fail.

import { get } from "./api.js";
import { h } from "./dom.js";

/** `projects` is null for all. It is filled in once, before any view is shown. */
export const caller = { name: null, is_owner: false, projects: null, writes: false };

export async function loadCaller() {
  if (caller.name === null) Object.assign(caller, await get("/ui/data/caller"));
}

export const mayRead = (project) => project === "global" || (caller.projects?.includes(project) ?? true);

export const mayWrite = (project) => caller.writes && (caller.projects?.includes(project) ?? true);

/** Returns the controls that change a project, or else a note that says why there are none. */
export const ifWritable = (project, controls) =>
  mayWrite(project) ? controls : h("p.muted.read-only", `Your token can read ${project}, but not change it.`);

// Decides which project the page shows: at the start, after a rename, and when a new one appears.

import { caller, mayRead } from "./access.js";

const size = (project) => (project ? project.events + project.memories : 0);

/** Returns the busiest project that the caller may read, and `global` only if there is no other. */
export function landingProject(projects) {
  const busiestFirst = projects.toSorted((a, b) => b.events - a.events || b.memories - a.memories);
  const names = [...busiestFirst.map(({ name }) => name), ...(caller.projects ?? [])];
  return names.find((name) => name !== "global") ?? names[0];
}

/** Returns the name under which a project can be shown now, or nothing if the caller may not read it. */
export function presentName(projects, name) {
  const known = projects.find((one) => one.name === name) ?? projects.find((one) => one.former_names?.includes(name));
  return known?.name ?? (mayRead(name) ? name : undefined);
}

/** Returns a project that is in `now` and was not in `before` under any name. */
export function newProject(before, now) {
  const known = new Set(["global", ...before.map(({ name }) => name)]);
  return now.find(({ name, former_names = [] }) => ![name, ...former_names].some((each) => known.has(each)));
}

/**
 * Tells whether the page should move to a new project by itself. It does if it has nothing to show where it is, or if
 * the project is still empty and the store is the user's own, which means that they have just run `treering init`.
 */
export const shouldFollow = (arrived, shown) => !size(shown) || (caller.is_owner && !size(arrived));

// Keeps what was typed into a form and not yet sent, for as long as the browser's tab is open.

import { caller } from "./access.js";

// Each person has their own, because a token may expire and someone else sign in.
const storageKey = () => `drafts ${caller.name}`;
const read = () => JSON.parse(sessionStorage.getItem(storageKey()) ?? "{}");
const write = (all) => sessionStorage.setItem(storageKey(), JSON.stringify(all));

/** A draft is `{values, about}`: a form's values, and what its view needs to show it again. */
export const drafts = {
  get: (key) => read()[key],
  all: () => Object.entries(read()),
  set: (key, draft) => write({ ...read(), [key]: draft }),
  remove: (key) => write({ ...read(), [key]: undefined }),
  clear: () => sessionStorage.clear(),
};

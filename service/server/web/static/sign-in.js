// Signs in to a team's server, with a token from a form or from a URL such as /ui#token=…&project=shop.

import { get, queryString, token } from "./api.js";
import { h, setChildren } from "./dom.js";
import { drafts } from "./drafts.js";
import { form, labelledField } from "./forms.js";

/** Moves a token from the URL to storage, so that no bookmark or copied link has it. Returns whether there was one. */
export function takeTokenFromUrl() {
  if (!location.hash.startsWith("#token=")) return false;
  const given = new URLSearchParams(location.hash.slice(1));
  token.set(given.get("token"));
  const view = encodeURIComponent(given.get("view") ?? "graph");
  history.replaceState(null, "", `#/${view}?${queryString({ project: given.get("project") })}`);
  return true;
}

export function showSignIn(root, reason) {
  const input = h("input", {
    name: "token",
    type: "password",
    autocomplete: "off",
    "data-missing": "Paste your token.",
  });
  const signIn = async (values) => {
    token.set(values.token.trim());
    await get("/projects");
    location.reload();
  };
  const content = form(labelledField("Token", input), h("button.primary", "Sign in"), signIn);
  setChildren(root, h("div.empty", h("h2", "Sign in"), h("p", reason), content));
  input.focus();
}

export function signOut() {
  token.clear();
  drafts.clear();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

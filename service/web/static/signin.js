// Signing in to a team's server: from an address such as /ui#token=…&project=shop, or with a form.

import { get, query, token } from "./api.js";
import { fill, h } from "./dom.js";
import { field, form } from "./forms.js";

/** Takes a token out of the address, so that no bookmark or copied link has it. True if there was one. */
export function takeToken() {
  if (!location.hash.startsWith("#token=")) return false;
  const given = new URLSearchParams(location.hash.slice(1));
  token.set(given.get("token"));
  history.replaceState(null, "", `#/graph?${query({ project: given.get("project") })}`);
  return true;
}

export function askForToken(root, reason) {
  const input = h("input", { name: "token", type: "password", autocomplete: "off", required: true });
  const signIn = async (values) => {
    token.set(values.token.trim());
    await get("/projects");
    location.reload();
  };
  const content = form(field("Token", input), h("button.primary", "Sign in"), signIn);
  fill(root, h("div.empty", h("h2", "Sign in"), h("p", reason), content));
  input.focus();
}

export function signOut() {
  token.clear();
  history.replaceState(null, "", location.pathname);
  location.reload();
}

// Makes the [[wiki links]] and the ids in a stored text clickable, and follows a wiki link to its target.

import { get } from "./api.js";
import { errorState, h, setChildren } from "./dom.js";
import { navigate, recordLink, recordRoute, routeUrl } from "./router.js";

// Code comes first, so that what is inside it stays as it is.
const CODE_OR_LINK = /(```[^]*?```|`[^`\n]*`|\[\[(?! )[^[\]|\n]{1,300}(?:\|[^[\]\n]{0,300})?\]\]|\b[em]\d{12}\b)/;

/** Returns a text as strings and links. The names in `unresolved` are known to lead nowhere. */
export function linkedText(text, project, unresolved = []) {
  return text.split(CODE_OR_LINK).map((piece, index) => {
    if (index % 2 === 0 || piece.startsWith("`")) return piece;
    if (!piece.startsWith("[[")) return recordLink(piece, piece, project);
    const [name, label] = piece.slice(2, -2).split("|");
    if (unresolved.includes(name)) return h("span.muted", { title: "Nothing has this name yet" }, piece);
    return h("a.wiki", { href: routeUrl({ view: "link", name, from: project }) }, label || name);
  });
}

/** A view that gives way to a wiki link's target, so that Back skips it. */
export function linkView(root, project, signal) {
  return {
    async update({ name, from = project }) {
      try {
        const { id } = await get("/ui/data/link", { name, project: from });
        if (!signal.aborted) navigate({ ...recordRoute(id), name: null, from: null }, { replace: true });
      } catch (error) {
        setChildren(root, errorState(error));
      }
    },
  };
}

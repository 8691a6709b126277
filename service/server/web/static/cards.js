// How any record is shown in a list: an event, a memory, a turn or a commit, each with where it is from.

import { h, relativeTime } from "./dom.js";
import { currentRoute, recordLink, recordUrl, routeUrl } from "./router.js";
import { linkedText } from "./text-links.js";

const KIND_LABELS = { rejected: "rejected option", abandonment: "why it was abandoned" };

/** Names a record's project, unless that is the one on the screen. */
export const projectTag = (project, always = false) =>
  (always || project !== currentRoute().project) && h("span.tag.project", project);

export const ruleTag = ({ priority }) => priority === "P0" && h("span.tag", "rule");

/** Names the paths and the branch that a memory is limited to. */
export const reachTags = ({ paths, branch }) => [
  paths.length > 0 && h("span.tag", `only in ${paths.join(", ")}`),
  branch && h("span.tag", `only on ${branch}`),
];

export const sharedTag = ({ shared_by }) => shared_by && h("span.tag", `shared by ${shared_by}`);

export function kindLabel({ kind, ref, author }) {
  if (kind === "commit") return `commit ${ref.slice(0, 7)}`;
  return kind === "turn" && author ? `said by ${author}` : (KIND_LABELS[kind] ?? kind);
}

export const endedLabel = ({ kind, successor }) =>
  kind === "commit" ? (successor ? "reverted" : "not in HEAD") : successor ? "replaced" : "withdrawn";

export const fileLink = (path, project = currentRoute().project) =>
  h("a", { href: routeUrl({ view: "files", path, ...(project !== "global" && { project }) }) }, h("code", path));

/** A box that opens the record. `notes` are shown under its text. */
export const recordCard = (card, ...notes) =>
  h(
    "a.decision",
    { href: recordUrl(card.id, card.project), "data-key": card.id },
    card.heading && h("b.prose", card.heading),
    card.text && h("span.prose", card.text),
    notes,
  );

function ending({ kind, successor }) {
  if (!successor) return null;
  const link = recordLink(successor.id, kind === "commit" ? "Reverted" : "Replaced");
  return h("p.muted.prose.ending", link, successor.reason && [": ", linkedText(successor.reason)]);
}

function timelineEntry(card, selected) {
  const tone = !card.current ? "superseded" : card.kind === "commit" ? "commits" : "green";
  const box = recordCard(card);
  box.ariaCurrent = card.id === selected || null;
  return h(
    `li.${tone}`,
    h(
      "span.line",
      h("i.dot"),
      kindLabel(card),
      ruleTag(card),
      reachTags(card),
      !card.current && h("span.tag.conflicts", endedLabel(card)),
      sharedTag(card),
      projectTag(card.project),
      h("span.muted", card.kind === "commit" && card.author && `${card.author} · `, relativeTime(card.created_at)),
    ),
    box,
    ending(card),
  );
}

/** Lists records in the given order, each with its kind, its time and what became of it. */
export const timeline = (cards, selected) =>
  cards.length > 0 &&
  h(
    "ol.timeline",
    cards.map((card) => timelineEntry(card, selected)),
  );

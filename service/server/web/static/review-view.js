// The Review view: possible conflicts, proposals from sessions, and lessons that several projects share.

import { ifWritable } from "./access.js";
import { createLoader, get, poll, request } from "./api.js";
import { projectTag, recordCard } from "./cards.js";
import { conflictCard } from "./conflicts.js";
import { emptyState, errorState, h, pluralize, relativeTime, section, setChildren } from "./dom.js";
import { actionButton, toast } from "./forms.js";
import { recordLink } from "./router.js";
import { offerUndo } from "./undo.js";

// The service reads all of the project's turns for the proposals.
const POLL_MILLISECONDS = 10000;

export function reviewView(root, project, signal) {
  const list = h("div.column");
  setChildren(root, h("div.work", list));

  const button = (label, id, action) => actionButton(label, () => action().then(load), { "data-key": `${label} ${id}` });

  async function settle(id, accept) {
    await request("POST", `/proposals/${id}`, { accept });
    toast(accept ? "Stored as a confirmed memory." : "Dropped. Its turn stays.");
  }
  async function promote(id) {
    const shared = await request("POST", `/memories/${id}/promote`, {});
    offerUndo("It holds for every project now.", shared.id, load);
  }

  const conflict = ({ older, newer }) =>
    conflictCard(
      [
        { ...older, label: "The older" },
        { ...newer, label: "The newer" },
      ],
      () => load(),
    );

  const proposal = ({ id, text, kind, created_at, project }) =>
    h(
      "article.item.proposal",
      h("p.prose.long", text),
      h("p.muted", `Perhaps a ${kind}, said `, relativeTime(created_at), " in ", recordLink(id, "this turn", project)),
      ifWritable(
        project,
        h(
          "div.actions",
          button("Remember it", id, () => settle(id, true)),
          button("Drop", id, () => settle(id, false)),
        ),
      ),
    );

  function promotion({ memories }) {
    const { id } = memories.find((memory) => memory.project === project);
    return h(
      "article.item.promotion",
      memories.map((memory) => recordCard(memory, projectTag(memory.project, true))),
      ifWritable(
        "global",
        h(
          "div.actions",
          button("Move to global", id, () => promote(id)),
          h("span.muted", `The wording of ${project} replaces the others, and every project gets it.`),
        ),
      ),
    );
  }

  function show({ conflicts, conflicts_total, proposals, promotions }) {
    const more = conflicts_total - conflicts.length;
    const sections = [
      section(
        "May conflict",
        conflicts.map(conflict),
        more > 0 && h("p.more.muted", `${pluralize(more, "more conflict")} will follow.`),
      ),
      section("Said in a session, and perhaps worth keeping", proposals.map(proposal)),
      section("Learnt in several projects", promotions.map(promotion)),
    ];
    const advice = "Memories that may conflict, and words from your sessions that may be worth keeping, appear here.";
    setChildren(list, sections.some(Boolean) ? sections : emptyState("Nothing waits for review", advice));
  }

  const load = createLoader(
    () => get("/review", { project }),
    show,
    (error) => setChildren(list, errorState(error)),
  );
  load();
  poll(load, POLL_MILLISECONDS, signal);
}

// The side panel for one memory, turn or commit: where it is from, its versions, links and conflicts, and its buttons.

import { ifWritable, mayWrite } from "./access.js";
import { request } from "./api.js";
import { endedLabel, fileLink, kindLabel, projectTag, recordCard, ruleTag, timeline } from "./cards.js";
import { conflictCard, undoButton } from "./conflicts.js";
import { definitionList, folded, h, relativeTime, section } from "./dom.js";
import { actionButton, toast } from "./forms.js";
import { forgetDialog, supersedeDialog } from "./memory-dialogs.js";
import { inboxLink, navigate, recordLink, recordUrl, routeUrl } from "./router.js";
import { linkedText } from "./text-links.js";

const FILES_SHOWN = 12;
const SESSION_CHARACTERS = 8;
const REVIEW_SOURCE = "treering:review";

function head({ memory, card }) {
  const isCommit = card.kind === "commit";
  const [tone, label] = !card.current
    ? ["superseded", endedLabel(card)]
    : isCommit
      ? ["commits", "history"]
      : [memory.stage, memory.stage];
  return h(
    "div.head",
    h(`span.badge.${tone}`, h("i.dot"), label),
    h("span.muted", isCommit || card.kind === "turn" ? kindLabel(card) : `${memory.certainty} ${memory.kind}`),
    h("span", ruleTag(card), projectTag(card.project)),
    h("button.quiet", { "aria-label": "Close", onclick: () => navigate({ memory: null }) }, "×"),
  );
}

function buttons({ memory, card, versions }, onChange, signal) {
  const button = (label, action) => actionButton(label, action, { "data-key": label.toLowerCase() });
  const change = (message, method, path, body) => async () => {
    await request(method, `/memories/${memory.id}${path}`, body);
    toast(message);
    onChange(memory.id);
  };
  const isEditable = card.kind !== "commit";
  const isLast = versions.at(-1).id === memory.id;
  const hasEnded = !memory.current && memory.role !== "answer" && (memory.superseded_by || !memory.event);
  const isRestorable = isLast && (memory.stage === "soil" || hasEnded);
  const personal = !memory.personal;
  const seenBy = personal ? "Only you see it now." : "Everyone in the project sees it now.";
  return h(
    "div.actions",
    isEditable &&
      memory.current && [
        button("Confirm", change("Confirmed.", "POST", "/confirm")),
        button("Supersede", () => supersedeDialog(memory, onChange)),
        !(memory.thread || memory.event) &&
          button(personal ? "Make personal" : "Share", change(seenBy, "PATCH", "", { personal })),
      ],
    isEditable && isRestorable && button("Restore", change("Restored.", "POST", "/restore")),
    button("Forget", () => forgetDialog(memory, onChange, signal)),
  );
}

/** The turn that a memory was learnt from, or what was learnt from a turn. */
function sessionSections({ card, turn, learnt, earlier, later }) {
  const said = turn.map((one) => recordCard(one, h("span.muted", kindLabel(one))));
  if (card.kind !== "turn") return section("Learnt from this turn", said);
  const neighbours = [earlier && recordLink(earlier, "← Earlier"), later && recordLink(later, "Later →")];
  return [
    section("What was learnt from it", timeline(learnt)),
    section("In its session", said, (earlier || later) && h("p.actions", neighbours)),
  ];
}

function origin({ memory, card, document, session }) {
  if (session)
    return h(
      "a",
      { href: routeUrl({ view: "activity", project: memory.project, session }) },
      `Session ${session.slice(0, SESSION_CHARACTERS)}`,
    );
  if (document) return fileLink(document, memory.project);
  if (card.kind === "commit") return h("code", memory.ref);
  return memory.source === REVIEW_SOURCE ? "An answer in the inbox" : memory.source;
}

function versionsSection({ memory, versions }) {
  const version = (one) =>
    h(
      `li.${one.current ? "green" : "superseded"}`,
      h("span.line", h("i.dot"), one.current ? "Current" : "Earlier", h("span.muted", relativeTime(one.created_at))),
      h(
        "a.decision",
        { href: recordUrl(one.id), "aria-current": one.id === memory.id && "true" },
        h("span.prose", one.text),
      ),
      one.supersedes
        .filter(({ id, reason }) => reason && versions.some((other) => other.id === id))
        .map(({ reason }) => h("p.muted.prose", "Why it changed: ", linkedText(reason, memory.project))),
    );
  return section("Versions", versions.length > 1 && h("ol.timeline", versions.toReversed().map(version)));
}

function linkSections({ memory, named }) {
  const link = ({ id, heading, text, project }) =>
    h("p.linked", recordLink(id, heading || text, project), " ", projectTag(project));
  const links = (ids) => ids.filter((id) => named[id]).map((id) => link(named[id]));
  return [
    section(
      "Built on a superseded version",
      memory.built_on_it.map(({ id, title }) => h("p.linked", recordLink(id, title))),
    ),
    section("Produced by", links([memory.event])),
    section("About", links(memory.about.filter((id) => id !== memory.event))),
    section("Links to", links(memory.links)),
    section("Backlinks", links(memory.backlinks)),
    section("Related", links(memory.related)),
  ];
}

function filesSection({ files, stale_files, project }) {
  const file = (path) =>
    h(
      "p",
      fileLink(path, project),
      " ",
      Object.hasOwn(stale_files, path) && h("span.tag.conflicts", stale_files[path]),
    );
  return section("Files", folded("files", files.map(file), FILES_SHOWN));
}

/**
 * Builds the panel. After a change it calls `onChange` with the id of the memory to show next, with null for none, or
 * with nothing to keep the selection. `signal` aborts when the user leaves the view.
 */
export function memoryPanel(details, onChange, signal) {
  const { memory, card } = details;
  const isCommit = card.kind === "commit";
  const text = isCommit ? memory.text.replace(/^.*\s*/, "") : memory.text;
  const conflict = (other) =>
    conflictCard(
      [
        { ...memory, label: "This memory" },
        { ...other, label: "The other" },
      ],
      onChange,
    );
  const settled = (other) => [
    recordCard(other),
    mayWrite(other.project) && h("div.actions", undoButton(memory, other, onChange, "Open the conflict again")),
  ];
  return [
    head(details),
    card.heading && h("h2", isCommit ? card.heading : memory.heading),
    text &&
      h(
        "p.prose.long.statement",
        { tabindex: text.length > 400 && 0 },
        isCommit ? text : linkedText(text, memory.project, memory.unresolved_links),
      ),
    memory.challenge &&
      h(
        "div.callout",
        h("p.prose", h("b", "Challenged: "), memory.challenge.reason),
        inboxLink(memory.challenge.event),
      ),
    ifWritable(memory.project, buttons(details, onChange, signal)),
    section("May conflict", memory.conflicts.map(conflict)),
    section("Was in conflict with", details.settled_with.map(settled)),
    isCommit
      ? section("Chain of commits, oldest first", details.commits.length > 1 && timeline(details.commits, memory.id))
      : [sessionSections(details), versionsSection(details), linkSections(details)],
    filesSection(memory),
    section(
      "Details",
      definitionList({
        Project: memory.project,
        From: origin(details),
        Author: memory.author,
        "Shared by": memory.shared_by,
        Written: relativeTime(memory.created_at),
        ...(!isCommit && {
          Confidence: memory.confidence.toFixed(2),
          Priority: memory.priority,
          "Only in": memory.paths.map((glob) => h("p", h("code", glob))),
          "Only on branch": memory.branch,
          "Seen by": memory.personal ? "Its author only" : "Everyone in the project",
          Tags: memory.tags.map((tag) => h("span.tag", tag)),
        }),
        Id: h("code", memory.id),
      }),
    ),
  ];
}

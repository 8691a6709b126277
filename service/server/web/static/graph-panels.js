// The contents of the Graph view's side panel: an overview of the plan, search results, or one event's details.

import { fileLink, kindLabel, projectTag, reachTags, recordCard, ruleTag, sharedTag, timeline } from "./cards.js";
import {
  definitionList,
  disclosure,
  emptyState,
  folded,
  formatNumber,
  h,
  pluralize,
  relativeTime,
  section,
} from "./dom.js";
import { STATUS_LABELS } from "./graph-canvas.js";
import { inboxLink, navigate, recordLink, recordUrl, routeUrl } from "./router.js";
import { linkedText } from "./text-links.js";

const ROWS_SHOWN = 15;

const row = (event, note) =>
  h(
    `a.line.${event.standing}`,
    { href: recordUrl(event.id), "data-key": event.id },
    h("i.dot", { title: STATUS_LABELS[event.standing] }),
    h("span", event.title, note && h("span.muted.note", note)),
  );

const rows = (key, events, noteOf = () => null) =>
  folded(
    key,
    events.map((event) => row(event, noteOf(event))),
    ROWS_SHOWN,
  );

/** Says why an event cannot be started yet. */
function waitNote({ deferral, waits_for, id }, events) {
  if (deferral) {
    const until = deferral.until ? `until ${new Date(deferral.until).toLocaleDateString()}` : "until it is resumed";
    return deferral.reason ? `${until}: ${deferral.reason}` : until;
  }
  const [first, ...rest] = waits_for.map((other) => events.get(other)).filter(Boolean);
  if (first?.parent === id) return `for ${pluralize(waits_for.length, "part")}`;
  return first && `for ${first.title}${rest.length ? ` and ${formatNumber(rest.length)} more` : ""}`;
}

const bullets = (texts) =>
  texts.length > 0 &&
  h(
    "ul",
    texts.map((text) => h("li.prose", linkedText(text))),
  );
const prose = (text) => text && h("p.prose", linkedText(text));

export function progressBar(events) {
  const total = (standing) => events.filter((event) => event.standing === standing).length;
  const segment = (standing) => h(`i.${standing}`, { style: { flexGrow: total(standing) } });
  return [
    h("h2", `${formatNumber(total("done"))} of ${pluralize(events.length - total("abandoned"), "event")} done`),
    h("div.meter", ["done", "doing", "question", "held", "ready", "blocked", "deferred"].map(segment)),
  ];
}

export function overviewPanel(events) {
  if (!events.size) return null;
  const urgentFirst = [...events.values()].toSorted((a, b) => a.priority - b.priority);
  const listed = (standing) => {
    const found = urgentFirst.filter((one) => one.standing === standing);
    const title = `${STATUS_LABELS[standing]} (${formatNumber(found.length)})`;
    return section(
      title,
      rows(standing, found, (event) => waitNote(event, events)),
    );
  };
  return [
    progressBar(urgentFirst),
    h("p.muted", "Select an event to light the decisions that it rests on."),
    ["question", "held", "doing", "ready", "blocked", "deferred"].map(listed),
  ];
}

export function matchesPanel(found) {
  if (!found.length)
    return emptyState("No event matches", "Titles, refs, tags, agents and ids of the shown events are searched.");
  return [h("h2", pluralize(found.length, "match", "matches")), h("section", rows("matches", found))];
}

const chainCard = (item) =>
  recordCard(
    item,
    item.replaces.map((old) => h("del.prose", old)),
    item.challenge && h("span.prose.warning", `Challenged: ${item.challenge}`),
    item.conflicts.map(({ text }) => h("span.prose.warning", `May conflict with: ${text}`)),
    h(
      "span.tags",
      !["outcome", "decision"].includes(item.kind) && h("span.tag", kindLabel(item)),
      ruleTag(item),
      reachTags(item),
      sharedTag(item),
      projectTag(item.project),
    ),
  );

/** Lists events, each above the items of the chain that came from it. */
const steps = (listed, events) =>
  listed.length > 0 &&
  h(
    "ol.timeline",
    listed.map(({ id, items }) => h("li", events.has(id) && row(events.get(id)), items.map(chainCard))),
  );

export const historySections = ({ commits, files }) => [
  section("Commits in its pack", timeline(commits)),
  section(
    "Likely files",
    files.map(({ path, why }) => h("p", { title: why }, fileLink(path))),
  ),
];

/** `history` is the element for `historySections`. They arrive later, when a redraw could swallow a click. */
export function eventPanel({ event, decisions, rejected }, history, events) {
  const eventsById = (ids) => ids.map((id) => events.get(id)).filter(Boolean);
  const node = events.get(event.id);
  const standing = node?.standing ?? "blocked";
  const own = (listed) => listed.filter(({ id }) => id === event.id).flatMap(({ items }) => items.map(chainCard));
  const others = (listed) => listed.filter(({ id }) => id !== event.id);
  const stale = event.built_on_superseded.map(({ id, text, reason }) =>
    h("p", recordLink(id, text), reason && ` (${reason})`),
  );
  return [
    h(
      "div.head",
      h(`span.badge.${standing}`, h("i.dot"), STATUS_LABELS[standing]),
      h("a.button", { href: routeUrl({ view: "recall", task: event.id }) }, "See its pack"),
      h("button.quiet", { "aria-label": "Close", onclick: () => navigate({ event: null }) }, "×"),
    ),
    h("h2", event.title),
    ["question", "held"].includes(standing) &&
      h(
        "div.callout",
        prose(event.question ?? `It rests on a decision that is challenged: ${event.held_for?.reason ?? ""}`),
        inboxLink(event.id),
      ),
    node?.deferral && h("p.callout.prose", `Deferred ${waitNote(node, events)}`),
    event.description &&
      h("p.prose.long", { tabindex: event.description.length > 400 && 0 }, linkedText(event.description)),
    section("Waits for", rows("blockers", eventsById(event.blocked_by))),
    event.failure && disclosure("failure", "What the last failed attempt reported", h("pre.prose.long", event.failure)),
    section("Acceptance", bullets(event.acceptance)),
    section("Decided here", own(decisions)),
    section(event.status === "abandoned" ? "Why it was abandoned" : "Rejected here", own(rejected)),
    stale.length > 0 && h("div.callout", h("b", "Planned on a decision that has been superseded"), stale),
    section("Decision chain, the earliest first", steps(others(decisions), events)),
    section("Abandoned or rejected nearby", steps(others(rejected), events)),
    history,
    section("Unblocks", rows("dependants", eventsById(event.dependants))),
    section("Parts", rows("parts", eventsById(event.parts))),
    section(
      "Details",
      definitionList({
        "Part of": eventsById([event.parent]).map((parent) => recordLink(parent.id, parent.title)),
        Agent: event.agent,
        "Failed attempts": event.attempts || null,
        Priority: event.priority,
        Tags: event.tags.map((tag) => h("span.tag", tag)),
        Added: relativeTime(event.created_at),
        Finished: relativeTime(event.finished_at),
        Ref: event.ref,
        Id: h("code", event.id),
      }),
    ),
  ];
}

// What the panel beside the graph shows: the plan in brief, the matches of a search, or one event.

import { ago, count, empty, facts, h, number, section } from "./dom.js";
import { STANDINGS } from "./drawing.js";
import { address, addressOf, go, link } from "./route.js";

const LISTED = 40;

const row = (event) =>
  h(
    `a.line.${event.standing}`,
    { href: addressOf(event.id) },
    h("i.dot", { title: STANDINGS[event.standing] }),
    event.title,
  );

const rows = (events) => [
  events.slice(0, LISTED).map(row),
  events.length > LISTED && h("p.muted", `and ${number(events.length - LISTED)} more`),
];

const bullets = (texts) =>
  texts.length > 0 &&
  h(
    "ul",
    texts.map((text) => h("li.prose", text)),
  );
const prose = (text) => text && h("p.prose", text);

export function progressBar(events) {
  const total = (standing) => events.filter((event) => event.standing === standing).length;
  const share = (standing) => h(`i.${standing}`, { style: { flexGrow: total(standing) } });
  return [
    h("h2", `${number(total("done"))} of ${count(events.length - total("abandoned"), "event")} done`),
    h("div.meter", ["done", "doing", "question", "held", "ready", "blocked"].map(share)),
  ];
}

export function overviewPanel(events) {
  if (!events.length) return null;
  const urgentFirst = events.toSorted((a, b) => a.priority - b.priority);
  const listed = (standing) =>
    section(STANDINGS[standing], rows(urgentFirst.filter((one) => one.standing === standing)));
  return [
    progressBar(events),
    h("p.muted", "Select an event to light the decisions that it rests on."),
    ["question", "doing", "ready"].map(listed),
  ];
}

export function matchesPanel(found) {
  if (!found.length)
    return empty("No event matches", "Titles, refs, tags, agents and ids of the shown events are searched.");
  return [h("h2", count(found.length, "match", "matches")), h("section", rows(found))];
}

const decision = ({ id, text, constraint, replaces }) =>
  h(
    "a.decision",
    { href: addressOf(id) },
    h("span.prose", constraint && h("span.tag", "constraint"), text),
    replaces.map((old) => h("del.prose", old)),
  );

export function eventPanel({ event, upstream, steps }, events) {
  const known = (ids) => ids.map((id) => events.get(id)).filter(Boolean);
  const standing = events.get(event.id)?.standing ?? "blocked";
  const [own, ...others] = steps;
  const told = others.filter((step) => events.has(step.id) && (step.decisions.length || upstream.includes(step.id)));
  const further = upstream.filter((id) => !steps.some((step) => step.id === id)).length;
  const stale = event.built_on_superseded.map(({ id, text, reason }) =>
    h("p", link(id, text), reason && ` (${reason})`),
  );
  return [
    h(
      "div.head",
      h(`span.badge.${standing}`, h("i.dot"), STANDINGS[standing]),
      h("a.button", { href: address({ view: "recall", task: event.id }) }, "See its pack"),
      h("button.quiet", { "aria-label": "Close", onclick: () => go({ event: null }) }, "×"),
    ),
    h("h2", event.title),
    ["question", "held"].includes(standing) &&
      h(
        "div.callout",
        prose(event.question ?? "It rests on a decision that is challenged."),
        h("a", { href: address({ view: "inbox" }) }, "Answer in the inbox"),
      ),
    event.description && h("p.prose.long", { tabindex: event.description.length > 400 && 0 }, event.description),
    section("Acceptance", bullets(event.acceptance)),
    section("Why it was abandoned", prose(event.reason)),
    section("Decided here", own.decisions.map(decision)),
    section("Rejected", bullets(event.rejected)),
    stale.length > 0 && h("div.callout", h("b", "Planned on a decision that has been superseded"), stale),
    section(
      "Decision chain",
      told.length > 0 &&
        h(
          "ol.timeline",
          told.map((step) => h("li", row(events.get(step.id)), step.decisions.map(decision))),
        ),
      further > 0 && h("p.muted", `and ${number(further)} further upstream`),
    ),
    section("Waits for", rows(known(event.blocked_by))),
    section("Unblocks", rows(known(event.dependants))),
    section("Parts", rows(known(event.parts))),
    section(
      "Details",
      facts({
        "Part of": known([event.parent]).map((parent) => link(parent.id, parent.title)),
        Agent: event.agent,
        "Failed attempts": event.attempts || null,
        Priority: event.priority,
        Tags: event.tags.map((tag) => h("span.tag", tag)),
        Added: ago(event.created_at),
        Finished: ago(event.finished_at),
        Ref: event.ref,
        Id: h("code", event.id),
      }),
    ),
  ];
}

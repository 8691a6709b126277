// The Activity view: what each prompt was given and why, what each session taught, and the user's marks on both.

import { mayWrite } from "./access.js";
import { createLoader, get, poll, request } from "./api.js";
import { projectTag } from "./cards.js";
import {
  adjacentItem,
  emptyState,
  errorState,
  h,
  pluralize,
  relativeTime,
  section,
  setChildren,
  sidePanel,
} from "./dom.js";
import { actionButton, toast } from "./forms.js";
import { recordLink, routeUrl } from "./router.js";

const POLL_MILLISECONDS = 2500;
const SESSIONS_AT_ONCE = 5;
const PROMPTS_SHOWN = 10;
const EFFECTS = {
  useful: "Show it sooner, above all for a like prompt",
  noisy: "Show it less, and not unasked for a like prompt",
  wrong: "Stop showing it as current",
};
const OPENINGS = { start: "Session start", resume: "Session resumed", compact: "After a compaction" };
const CHANGES = {
  learnt: { label: "Learnt", tone: "done" },
  replaced: { label: "Replaced", tone: "ready", relation: "In place of" },
  contested: { label: "May have changed", tone: "held", relation: "Casts doubt on" },
  proposed: { label: "Proposed", tone: "blocked" },
};

const quotedLink = ({ id, text, project }) => recordLink(id, `“${text}”`, project);

export function activityView(root, project, signal) {
  const sessions = h("div.sessions");
  const marks = sidePanel("Your marks");
  setChildren(root, h("div.work", sessions), marks);
  let route = {};
  let revealed;

  async function send(method, path, body, done) {
    await request(method, path, body).finally(refresh);
    toast(done);
  }
  const unmark = (item) => send("DELETE", `/marks/${item.id}`, undefined, "The mark is taken back.");

  /** One click sets a mark, and another on the same button takes it back. */
  function markButtons(item, place, prompt) {
    const button = ([mark, title]) =>
      actionButton(
        mark[0].toUpperCase() + mark.slice(1),
        () =>
          item.mark === mark
            ? unmark(item)
            : send("PUT", `/marks/${item.id}`, { mark, prompt }, `Marked ${mark}. Click again to take it back.`),
        { class: mark, title, "aria-pressed": `${item.mark === mark}`, "data-key": `${place} ${item.id} ${mark}` },
      );
    const canBeMarked = item.current || item.mark;
    // Marking a memory wrong changes it for everyone. The other marks are the user's own.
    const allowed = Object.entries(EFFECTS).filter(([mark]) => mark !== "wrong" || mayWrite(item.project));
    return canBeMarked ? allowed.map(button) : h("span.tag", "no longer holds");
  }

  const statement = ({ id, text, project, current }) =>
    h(`p.prose${current ? "" : ".struck"}`, recordLink(id, text, project), " ", projectTag(project));

  const shownItem = (item, { at, prompt }) =>
    h(
      "div.entry",
      h("div", statement(item), h("p.muted", `${item.kind} · ${pluralize(item.tokens, "token")} · ${item.why}`)),
      h("div.marks", markButtons(item, at, prompt)),
    );

  function promptCard(entry, session) {
    const said = entry.occasion === "edit" && entry.prompt ? `Edit of ${entry.prompt}` : entry.prompt;
    const opening = OPENINGS[entry.occasion];
    const href = routeUrl({ view: "activity", session, prompt: entry.at });
    return h(
      `article.item.prompt${entry.tokens ? "" : ".nothing"}`,
      { "aria-current": entry.at === route.prompt && "true" },
      h(
        "div.head",
        opening && h("span.tag", opening),
        h("p.prose.said", said || (!opening && h("i.muted", "Forgotten"))),
        h(
          "span.muted",
          entry.tokens > 0 && `${pluralize(entry.tokens, "token")} · `,
          h("a", { href, title: "A link to this prompt" }, relativeTime(entry.at)),
        ),
      ),
      entry.items.map((item) => shownItem(item, entry)),
      entry.also.length > 0 && h("p.muted", `With ${entry.also.join(", ")}.`),
      !entry.tokens && h("p.muted", `Nothing was added: ${entry.why_nothing}.`),
    );
  }

  function taughtCard(item) {
    const { label, tone, relation } = CHANGES[item.change];
    const undo = () => send("POST", `/memories/${item.id}/undo`, {}, "Undone. What it replaced holds again.");
    const settle = (accept, label) =>
      actionButton(label, () => send("POST", `/proposals/${item.id}`, { accept }, "Settled."));
    const isChangeable = item.current && mayWrite(item.project);
    return h(
      "article.item.taught.entry",
      h(
        "div",
        h(
          "div.head",
          h(`span.badge.${tone}`, label),
          h("span.muted", item.kind, item.by_tool && " · by a tool or command"),
        ),
        statement(item),
        item.others.map((other) => h("p.muted", `${relation} `, quotedLink(other))),
      ),
      h(
        "div.marks",
        item.change === "replaced" &&
          isChangeable &&
          actionButton("Undo", undo, { title: "Mark it wrong, and restore what it replaced" }),
        item.change === "proposed" && isChangeable
          ? [settle(true, "Keep"), settle(false, "Drop")]
          : markButtons(item, "taught"),
      ),
    );
  }

  function sessionBlock({ session, agent, last_at, tokens, prompts, earlier_prompts, taught }) {
    const href = routeUrl({ view: "activity", session });
    return h(
      "div.session",
      h("h2", h("a", { href }, `Session ${session}`)),
      h("p.muted", agent && `${agent} · `, `${pluralize(tokens, "token")} added · `, relativeTime(last_at)),
      section("Taught", taught.length ? taught.map(taughtCard) : h("p.muted", "Nothing.")),
      section(
        "Prompts, the latest first",
        prompts.toReversed().map((entry) => promptCard(entry, session)),
        earlier_prompts > 0 && h("a", { href }, `Show ${pluralize(earlier_prompts, "earlier prompt")}`),
      ),
    );
  }

  const limit = () => Number(route.limit) || SESSIONS_AT_ONCE;
  const loadSessions = createLoader(
    async () => {
      const { session, prompt } = route;
      const prompts = session ? undefined : PROMPTS_SHOWN;
      return { session, prompt, ...(await get("/activity", { project, session, prompts, limit: limit() })) };
    },
    (found) => {
      const earlier = routeUrl({ ...route, limit: limit() + SESSIONS_AT_ONCE });
      const advice = "What your agents are told, and what they learn, appears here. Only you see it.";
      setChildren(
        sessions,
        found.session && h("p", h("a", { href: routeUrl({ view: "activity" }) }, "← All sessions")),
        found.sessions.length ? found.sessions.map(sessionBlock) : emptyState("No activity", advice, "treering setup"),
        found.more && h("p.more", h("a.button", { href: earlier }, "Earlier sessions")),
      );
      if (found.prompt !== revealed) sessions.querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
      revealed = found.prompt;
    },
    (error) => setChildren(sessions, errorState(error)),
  );

  const markedItem = (item) =>
    h(
      "article.item",
      h(
        "div.head",
        h(`span.badge.${item.mark}`, item.mark),
        actionButton("Take back", () => unmark(item), { "data-key": item.id }),
      ),
      statement(item),
      item.prompts.map((prompt) => h("p.muted.prose", `For “${prompt}”`)),
      item.restored.map((old) => h("p.muted", "Restored ", quotedLink(old))),
    );
  const loadMarks = createLoader(
    () => get("/marks", { project }),
    (found) => setChildren(marks, section("Your marks", found.marks.map(markedItem))),
    () => setChildren(marks),
  );

  const refresh = () => Promise.all([loadSessions(), loadMarks()]);
  poll(refresh, POLL_MILLISECONDS, signal);

  function step(by) {
    const links = [...sessions.querySelectorAll(".entry .prose a")];
    adjacentItem(links, links.indexOf(document.activeElement), by)?.focus();
  }
  const press = (mark) => () => document.activeElement.closest(".entry")?.querySelector(`button.${mark}`)?.click();
  return {
    update(next) {
      route = next;
      refresh();
    },
    keys: { j: () => step(1), k: () => step(-1), u: press("useful"), n: press("noisy"), w: press("wrong") },
  };
}

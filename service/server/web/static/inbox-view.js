// The Inbox view: every project's questions for a person, and the executors' current and recent runs.

import { createLoader, get, poll } from "./api.js";
import { adjacentItem, emptyState, errorState, h, relativeTime, section, setChildren, sidePanel } from "./dom.js";
import { progressBar } from "./graph-panels.js";
import { draftedQuestions, questionCard } from "./question-card.js";
import { currentRoute, recordLink } from "./router.js";

const POLL_MILLISECONDS = 1000;
const PROGRESS_MILLISECONDS = 3000;
const RESULT_CLASSES = {
  done: "done",
  split: "ready",
  failed: "failed",
  refused: "failed",
  question: "held",
  challenge: "held",
};

function elapsed(since) {
  const seconds = Math.max(Math.floor((Date.now() - new Date(since)) / 1000), 0);
  return `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
}

const runningItem = ({ event, agent, since, activity, attempt }) =>
  h(
    "article.item.doing",
    h("div.line.live", h("i.dot"), recordLink(event.id, event.title)),
    activity && h("code.prose", activity),
    h(
      "p.why",
      h("span", agent, attempt > 1 && ` · attempt ${attempt}`),
      since && h("span", { "data-since": since }, elapsed(since)),
    ),
  );

const finishedItem = ({ event, result, text, at }) =>
  h(
    `li.${RESULT_CLASSES[result] ?? "blocked"}`,
    h("div.line", h("i.dot"), recordLink(event.id, event.title)),
    text && h("p.prose.long", text),
    h("p.why", h("span.tag", result), relativeTime(at)),
  );

/** Adds and removes children, and leaves the others where they are, so that a field keeps its focus. */
function keepChildren(element, wanted) {
  for (const child of [...element.children]) if (!wanted.includes(child)) child.remove();
  element.append(...wanted.filter((one) => one.parentNode !== element));
}

export function inboxView(root, project, signal) {
  const [own, elsewhere, notice] = [h("div.own"), h("div"), h("div")];
  const otherProjects = h("section.elsewhere", { hidden: true }, h("h3", "In other projects"), elsewhere);
  const questions = h("div.questions", notice, own, otherProjects);
  const progress = h("div");
  const runs = h("div");
  setChildren(root, h("div.work", questions), sidePanel("Run progress", progress, runs));

  let cards = new Map();
  let linked = currentRoute().event; // the event whose question is still to be scrolled to

  function onChange() {
    root.dispatchEvent(new Event("answered", { bubbles: true }));
    return loadQuestions();
  }

  function showQuestions({ open, closed }) {
    const all = [...closed, ...open];
    cards = new Map(all.map((one) => [one.question_id, cards.get(one.question_id) ?? questionCard(one, onChange)]));
    for (const one of all) cards.get(one.question_id).show(one, open.includes(one));
    const elements = (isOwn) =>
      all.filter((one) => (one.project === project) === isOwn).map((one) => cards.get(one.question_id).element);
    keepChildren(own, elements(true));
    keepChildren(elsewhere, elements(false));
    otherProjects.hidden = !elsewhere.firstChild;
    const title = elsewhere.firstChild ? `Nothing needs you in ${project}` : "Nothing needs you";
    const advice = "When an executor needs your judgement, its question appears here.";
    setChildren(notice, !own.firstChild && emptyState(title, advice));
    const wanted = open.find(({ event, held }) => [event, ...held].some(({ id }) => id === linked));
    linked = null;
    if (!wanted) return;
    const { element } = cards.get(wanted.question_id);
    element.ariaCurrent = "true";
    element.scrollIntoView({ block: "nearest" });
  }

  const loadQuestions = createLoader(
    async () => {
      const open = (await get("/inbox")).questions;
      const closed = draftedQuestions().filter(
        ({ question_id }) => !open.some((one) => one.question_id === question_id),
      );
      return { open, closed };
    },
    showQuestions,
    (error) => cards.size || setChildren(notice, errorState(error)),
  );
  const loadRuns = createLoader(
    () => get("/runs", { project }),
    (found) =>
      setChildren(
        runs,
        section(
          "Running",
          found.running.length
            ? found.running.map(runningItem)
            : h("p.muted", "Nothing runs. Start with ", h("code", "treering run"), "."),
        ),
        section("Recent", found.recent.length > 0 && h("ol.timeline", found.recent.map(finishedItem))),
      ),
    (error) => setChildren(runs, errorState(error)),
  );
  const loadProgress = createLoader(
    async () => (await get("/ui/data/plan", { project })).events,
    (events) => setChildren(progress, progressBar(events)),
    () => setChildren(progress),
  );

  function refresh() {
    for (const clock of runs.querySelectorAll("[data-since]")) clock.textContent = elapsed(clock.dataset.since);
    return Promise.all([loadQuestions(), loadRuns()]);
  }
  refresh();
  loadProgress();
  poll(refresh, POLL_MILLISECONDS, signal);
  poll(loadProgress, PROGRESS_MILLISECONDS, signal);

  function step(by) {
    const titles = [...questions.querySelectorAll("h2 a")];
    adjacentItem(titles, titles.indexOf(document.activeElement), by)?.focus();
  }
  return { keys: { j: () => step(1), k: () => step(-1) } };
}

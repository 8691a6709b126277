// The inbox: questions for a person, beside what the executors are doing.

import { get, loader, poll, send } from "./api.js";
import { ago, count, empty, failure, fill, h, neighbour, section } from "./dom.js";
import { progressBar } from "./event.js";
import { form, toast } from "./forms.js";
import { addressOf, link } from "./route.js";

const POLL_MILLISECONDS = 1000;
const PROGRESS_MILLISECONDS = 3000;
const KINDS = { question: "Question", attempts: "Out of attempts", review: "Challenged decision" };
const TONES = {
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

const running = ({ event, agent, since, activity, attempt }) =>
  h(
    "article.item.doing",
    h("div.line.live", h("i.dot"), link(event.id, event.title)),
    activity && h("code.prose", activity),
    h(
      "p.why",
      h("span", agent, attempt > 1 && ` · attempt ${attempt}`),
      since && h("span", { "data-since": since }, elapsed(since)),
    ),
  );

const finished = ({ event, result, text, at }) =>
  h(
    `li.${TONES[result] ?? "blocked"}`,
    h("div.line", h("i.dot"), link(event.id, event.title)),
    text && h("p.prose.long", text),
    h("p.why", h("span.tag", result), ago(at)),
  );

const review = ({ decision, text, reason }, held) => [
  h("a.decision", { href: addressOf(decision) }, h("span.prose", text)),
  h("p.prose.long.statement", reason),
  held.length > 0 &&
    h(
      "details.muted",
      h("summary", `Holds ${count(held.length, "other event")}`),
      held.map(({ id, title }) => h("p", link(id, title))),
    ),
];

function verdicts() {
  const choice = (value, label) =>
    h("label", h("input", { type: "radio", name: "verdict", value, required: true }), label);
  return h(
    "div.verdicts",
    { role: "radiogroup", "aria-label": "Verdict" },
    choice("uphold", "The decision stands"),
    choice("supersede", "My answer replaces it"),
  );
}

export function inboxView(root, project, signal) {
  const questions = h("div.questions");
  const progress = h("div");
  const runs = h("div");
  fill(root, h("div.work", questions), h("aside.panel", { "aria-label": "Run progress" }, progress, runs));

  // A card outlives each refresh, and with it the answer that is being typed.
  let cards = new Map();

  function card({ event, kind, question, asked_at, challenge, held }) {
    const answer = h("textarea", {
      name: "answer",
      rows: 3,
      required: true,
      "aria-label": `Answer for ${event.title}`,
    });
    const buttons = [h("span.muted", "Your answer becomes a confirmed memory."), h("button.primary", "Answer")];
    return h(
      "article.item.asked",
      h("div.head", h("span.badge.question", h("i.dot"), KINDS[kind]), h("span.muted", ago(asked_at))),
      h("h2", link(event.id, event.title)),
      challenge ? review(challenge, held) : h("p.prose.long.statement", question),
      form([challenge && verdicts(), answer], buttons, async (values) => {
        await send("POST", `/events/${event.id}/answer`, values);
        toast("Answered.");
        root.dispatchEvent(new Event("answered", { bubbles: true }));
        await loadQuestions();
      }),
    );
  }

  const loadQuestions = loader(
    () => get("/inbox", { project }),
    (inbox) => {
      const keyed = inbox.questions.map((question) => [`${question.event.id} ${question.question}`, question]);
      cards = new Map(keyed.map(([key, question]) => [key, cards.get(key) ?? card(question)]));
      const wanted = new Set(cards.values());
      for (const child of [...questions.children]) if (!wanted.has(child)) child.remove();
      questions.append(...[...wanted].filter((one) => !one.isConnected));
      if (!wanted.size)
        fill(
          questions,
          empty("Nothing needs you", "When an executor needs your judgement, its question appears here."),
        );
    },
    (error) => cards.size || fill(questions, failure(error)),
  );
  const loadRuns = loader(
    () => get("/runs", { project }),
    (found) =>
      fill(
        runs,
        section(
          "Running",
          found.running.length
            ? found.running.map(running)
            : h("p.muted", "Nothing runs. Start with ", h("code", "treering run"), "."),
        ),
        section("Recent", found.recent.length > 0 && h("ol.timeline", found.recent.map(finished))),
      ),
    (error) => fill(runs, failure(error)),
  );
  const loadProgress = loader(
    async () => (await get("/ui/data/plan", { project })).events,
    (events) => fill(progress, progressBar(events)),
    () => fill(progress),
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
    neighbour(titles, titles.indexOf(document.activeElement), by)?.focus();
  }
  return { keys: { j: () => step(1), k: () => step(-1) } };
}

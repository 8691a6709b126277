// One question of the inbox, with the form that answers it. The form stays in place while the rest is redrawn.

import { ifWritable } from "./access.js";
import { request } from "./api.js";
import { projectTag, recordCard } from "./cards.js";
import { disclosure, h, pluralize, relativeTime, setChildren } from "./dom.js";
import { drafts } from "./drafts.js";
import { actionButton, form, toast } from "./forms.js";
import { recordLink } from "./router.js";
import { linkedText } from "./text-links.js";
import { offerUndo } from "./undo.js";

const KIND_LABELS = { question: "Question", attempts: "Out of attempts", review: "Challenged decision" };

function statement({ question, challenge, decided_in, failure, held, project }, isOpen) {
  const heldLink = ({ id, title }) => h("p", recordLink(id, title, project));
  return [
    challenge
      ? [
          h("h3", isOpen ? "The decision that holds now" : "The decision that held then"),
          recordCard({ id: challenge.decision, project, heading: decided_in?.title, text: challenge.text }),
          h("h3", "Why it is challenged"),
          h("p.prose.long.statement", linkedText(challenge.reason, project)),
        ]
      : h("p.prose.long.statement", linkedText(question, project)),
    failure?.includes("\n") && disclosure("failure", "The whole output", h("pre.prose.long", failure)),
    held.length > 0 && disclosure("held", `Holds ${pluralize(held.length, "other event")}`, held.map(heldLink)),
  ];
}

function verdictChoices(companions) {
  const missing = "Choose whether the decision stays or your answer replaces it.";
  const choice = (value, label) =>
    h("label", h("input", { type: "radio", name: "verdict", value, "data-missing": missing }), label);
  return h(
    "div.verdicts",
    { role: "radiogroup", "aria-label": "Verdict" },
    choice("uphold", "The decision stays, and my answer says how to go on"),
    choice("supersede", "My answer replaces it as the new decision"),
    companions,
  );
}

/** Returns the questions that have a half-typed answer, as they were when it was typed. */
export const draftedQuestions = () =>
  drafts
    .all()
    .filter(([key, { values }]) => key.startsWith("q") && values.answer?.trim())
    .map(([, { about }]) => about);

/** Returns `{element, show}`. `onChange` is called when the question has been answered, or its draft discarded. */
export function questionCard(asked, onChange) {
  const { question_id, event, project, kind } = asked;
  const top = h("div.question-text");
  const companions = h("div.companions.muted");
  const notice = h("div.callout", { role: "status", hidden: true });
  const answer = h("textarea", {
    name: "answer",
    rows: 3,
    "aria-label": `Answer for ${event.title}`,
    "data-missing": "The answer is empty. Write what the agent should know or do.",
  });
  const buttons = [h("span.muted", "Your answer becomes a confirmed memory."), h("button.primary", "Answer")];

  function discard() {
    drafts.remove(question_id);
    return onChange();
  }
  async function submit(values) {
    const { memory, verdict } = await request("POST", `/events/${event.id}/answer`, { ...values, question_id });
    if (verdict === "supersede") offerUndo("Your answer is the decision now.", memory, onChange);
    else toast("Answered.");
    await discard();
  }
  const draft = { key: question_id, about: { ...asked, held: [], failure: "" } };
  const answerForm = form([asked.challenge && verdictChoices(companions), answer], buttons, submit, draft);
  const element = h("article.item.asked", top, notice, ifWritable(project, answerForm));

  /** Shows the question as it is now. One that is no longer open is shown only for the sake of what was typed. */
  function show(now, isOpen) {
    setChildren(
      top,
      h(
        "div.head",
        h(`span.badge.${isOpen ? "question" : "superseded"}`, h("i.dot"), KIND_LABELS[kind]),
        projectTag(project),
        h("span.muted", relativeTime(now.asked_at)),
      ),
      h("h2", recordLink(event.id, now.event.title, project)),
      statement(now, isOpen),
    );
    const ending = (now.ends_with_it ?? []).map(({ text }) => h("li.prose", text));
    setChildren(companions, ending.length > 0 && ["If the choice changes, these end with it:", h("ul.long", ending)]);
    element.classList.toggle("closed", !isOpen);
    const why = "It was answered elsewhere, or has changed. Your text is kept here, and has not been stored.";
    const discarding = h("div.actions", actionButton("Discard my text", discard));
    setChildren(notice, !isOpen && [h("p", h("b", "No longer open. "), why), discarding]).hidden = isOpen;
  }
  return { element, show };
}

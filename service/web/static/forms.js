// Forms, dialogs and the notes that confirm them.

import { fill, h } from "./dom.js";

const TOAST_MILLISECONDS = 5000;

export function toast(text, tone = "") {
  const note = h(`p.${tone}`, text);
  fill(document.getElementById("toasts"), note);
  setTimeout(() => note.remove(), TOAST_MILLISECONDS);
}

export const explain = (error) => `${error.message} ${error.fix ?? ""}`;

export const field = (label, control) => h("label.field", h("span", label), control);

/** If `submit` is refused, the form says why and keeps what was typed. */
export function form(children, buttons, submit) {
  const refusal = h("p.refusal", { role: "alert" });
  const element = h("form", children, refusal, h("div.actions", buttons));
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) element.requestSubmit();
  });
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(refusal);
    await submit(Object.fromEntries(new FormData(element))).catch((error) => fill(refusal, explain(error)));
    element.ariaBusy = null;
  });
  return element;
}

export function dialog({ title, body, verb, tone = "primary", submit }) {
  const buttons = [h("button", { type: "button", onclick: () => box.close() }, "Cancel"), h(`button.${tone}`, verb)];
  const content = form(body, buttons, (values) => submit(values).then(() => box.close()));
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() }, h("h2", title), content);
  document.body.append(box);
  box.showModal();
}

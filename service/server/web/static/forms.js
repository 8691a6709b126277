// Buttons and forms that send a request, modal dialogs and toast messages.

import { h, setChildren, withCode } from "./dom.js";
import { drafts } from "./drafts.js";

const TOAST_MILLISECONDS = 5000;
const ERROR_TOAST_MILLISECONDS = 12000;

/** Shows a message for a moment. One with an `action` stays until it is dismissed, or the next one comes. */
export function toast(text, { tone = "", action } = {}) {
  const close = () => message.remove();
  const message = h(`p.${tone}`, h("span", text), action && [action, dismissButton(close)]);
  setChildren(document.getElementById("toasts"), message);
  if (!action) setTimeout(close, tone ? ERROR_TOAST_MILLISECONDS : TOAST_MILLISECONDS);
}

export const dismissButton = (onclick) => h("button.quiet", { "aria-label": "Dismiss", onclick }, "×");

// By the second click of a double click, another button may be in the same place: the next card's, or a dialog's.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(":is(.actions, .marks, .head, #toasts) button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

const errorText = (error) => [error.message, " ", withCode(error.fix)];

/** Creates a button that runs `action` once at a time, and shows its error as a toast. */
export function actionButton(label, action, attributes = {}) {
  async function onclick() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(errorText(error), { tone: "failed" });
    }
    button.ariaBusy = null;
  }
  const button = h("button", { type: "button", ...attributes, onclick }, label);
  return button;
}

export const scopeSelect = (onchange) =>
  h(
    "select",
    { "aria-label": "Scope", onchange },
    h("option", { value: "" }, "This project and global"),
    h("option", { value: "global" }, "Global only"),
    h("option", { value: "all" }, "All projects"),
  );

export const labelledField = (label, control) => h("label.field", h("span", label), control);

/**
 * Creates a form that passes its values to `submit`. If that fails, the form shows the error and keeps its input.
 * A control with `data-missing` must be filled in, and that attribute is the message if it is not.
 * With `draft`, which is `{key, about}`, what is typed is kept until it is sent.
 */
export function form(children, buttons, submit, draft) {
  const errorMessage = h("p.form-error", { role: "alert" });
  const element = h("form", children, errorMessage, h("div.actions", buttons));
  const values = () => Object.fromEntries(new FormData(element));
  if (draft) {
    for (const [name, value] of Object.entries(drafts.get(draft.key)?.values ?? {})) {
      if (element.elements[name]) element.elements[name].value = value;
    }
    element.addEventListener("input", () => drafts.set(draft.key, { values: values(), about: draft.about }));
  }
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) element.requestSubmit();
  });
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    const missing = [...element.querySelectorAll("[data-missing]")].find(({ name }) => !values()[name]?.trim());
    setChildren(errorMessage, missing?.dataset.missing);
    if (missing) return missing.focus();
    element.ariaBusy = "true";
    await submit(values()).then(
      () => draft && drafts.remove(draft.key),
      (error) => setChildren(errorMessage, errorText(error)).scrollIntoView({ block: "nearest" }),
    );
    element.ariaBusy = null;
  });
  return element;
}

/** Opens a form in a dialog. Its Cancel button drops the `draft`, which outlasts any other way of closing it. */
export function openDialog({ title, body, submitLabel, tone = "primary", submit, draft }) {
  function cancel() {
    if (draft) drafts.remove(draft.key);
    dialog.close();
  }
  const buttons = [h("button", { type: "button", onclick: cancel }, "Cancel"), h(`button.${tone}`, submitLabel)];
  const content = form(body, buttons, (values) => submit(values).then(() => dialog.close()), draft);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  (content.querySelector("textarea") ?? buttons[0]).focus();
}

export const closeDialogs = (selector = "dialog") =>
  document.querySelectorAll(selector).forEach((dialog) => dialog.close());

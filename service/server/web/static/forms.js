// Buttons and forms that send a request, modal dialogs and toast messages.

import { h, setChildren } from "./dom.js";
import { drafts } from "./drafts.js";

const TOAST_MILLISECONDS = 5000;
const TOAST_WITH_ACTION_MILLISECONDS = 20000;

export function toast(text, { tone = "", action } = {}) {
  const message = h(`p.${tone}`, text, action);
  setChildren(document.getElementById("toasts"), message);
  setTimeout(() => message.remove(), action ? TOAST_WITH_ACTION_MILLISECONDS : TOAST_MILLISECONDS);
}

const errorText = (error) => `${error.message} ${error.fix ?? ""}`;

/**
 * Creates a button that runs `action` once at a time, and shows its error as a toast. The second click of a double
 * click is ignored, because by then another button may be in the same place.
 */
export function actionButton(label, action, attributes = {}) {
  async function onclick(event) {
    if (event.detail > 1 || button.ariaBusy) return;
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
      (error) => setChildren(errorMessage, errorText(error)),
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

export const closeDialogs = () =>
  document.querySelectorAll("dialog[open]:not(#keys)").forEach((dialog) => dialog.close());

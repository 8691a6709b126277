// The dialogs that supersede and forget a memory. Each says what it will do, and calls `onChange` when it has.

import { request } from "./api.js";
import { projectTag } from "./cards.js";
import { h, pluralize, section } from "./dom.js";
import { drafts } from "./drafts.js";
import { labelledField, openDialog, toast } from "./forms.js";
import { offerUndo } from "./undo.js";

const draftKey = (id) => `supersede ${id}`;

export function supersedeDialog(memory, onChange) {
  const kept = [
    memory.priority === "P0" && "is a rule",
    memory.project === "global" && "holds for every project",
    memory.heading && `stands under “${memory.heading}”`,
    memory.paths.length > 0 && `holds only in ${memory.paths.join(", ")}`,
    memory.branch && `holds only on ${memory.branch}`,
  ].filter(Boolean);
  const text = h("textarea", { name: "text", rows: 6, "data-missing": "Write what holds now." }, memory.text);
  const reason = h("input", { name: "reason", autocomplete: "off", "data-missing": "Say why it changed." });
  openDialog({
    title: "Supersede this memory",
    body: [
      labelledField("What holds now", text),
      labelledField("Why it changed", reason),
      h(
        "p.muted",
        kept.length > 0 && `Like this one, the new version ${new Intl.ListFormat("en").format(kept)}. `,
        memory.role === "outcome" &&
          "If the choice changes, the event's constraints and rejected options end with it. ",
        "This one stays in the history.",
      ),
    ],
    submitLabel: "Supersede",
    draft: { key: draftKey(memory.id) },
    async submit(values) {
      if (values.text.trim() === memory.text) throw new Error("The text is unchanged. Write what holds now.");
      const next = await request("POST", `/memories/${memory.id}/supersede`, { ...values, certainty: "confirmed" });
      offerUndo("Superseded.", next.id, onChange);
      onChange(next.id);
    },
  });
}

const previewItem = ({ text, why, pieces, project }) =>
  h(
    "div.item",
    h("p.prose.excerpt", pieces.length ? pieces.map((piece) => [h("del", piece), " "]) : text),
    why !== "chosen" && h("p.why", h("span", why), h("span", projectTag(project))),
  );

/** Shows all that would go. The service forgets only if that is still what would go. */
export async function forgetDialog(memory, onChange, signal) {
  const { erased, cut, staying, digest } = await request("POST", "/forget", { id: memory.id });
  if (signal.aborted) return;
  const [chosen, ...others] = erased;
  openDialog({
    title: others.length
      ? `Forget this and ${pluralize(others.length, "other memory", "other memories")}?`
      : "Forget this memory?",
    body: [
      h(
        "div.preview",
        previewItem(chosen),
        section("Erased with it", others.map(previewItem)),
        section("Cut from other turns", cut.map(previewItem)),
        section("Not erased", staying.map(previewItem)),
      ),
      h("p", "The text is erased from every store and file. This cannot be undone."),
    ],
    submitLabel: others.length ? `Forget ${erased.length} memories` : "Forget",
    tone: "danger",
    async submit() {
      await request("POST", "/forget", { id: memory.id, confirm: digest });
      for (const { id } of [...erased, ...cut]) drafts.remove(draftKey(id));
      toast("Forgotten.");
      onChange(null);
    },
  });
}

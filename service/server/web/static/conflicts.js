// Two memories that may conflict, each beside the button that keeps it, and the way to undo that choice.

import { ifWritable, mayWrite } from "./access.js";
import { request } from "./api.js";
import { projectTag, ruleTag } from "./cards.js";
import { h, relativeTime } from "./dom.js";
import { actionButton, toast } from "./forms.js";
import { recordLink } from "./router.js";

const QUOTED_CHARACTERS = 70;

const quoted = ({ text }) => `“${[...text].slice(0, QUOTED_CHARACTERS).join("")}${text[QUOTED_CHARACTERS] ? "…" : ""}”`;

/** A button that opens a settled conflict again, and then calls `onChange`. */
export const undoButton = (memory, other, onChange, label = "Undo") =>
  actionButton(label, async () => {
    await request("POST", "/review/undo", { memory: memory.id, other: other.id });
    toast("Undone. The conflict is open again.");
    onChange();
  });

/** `sides` are two memories, each with a `label`. After a change it calls `onChange`, with the id of what was kept. */
export function conflictCard(sides, onChange) {
  async function settle(keep, other, both) {
    const kept = await request("POST", "/review", { keep: keep.id, other: other.id, both });
    toast(both ? "Both are kept." : `Kept ${quoted(keep)}`, { action: undoButton(keep, other, onChange) });
    onChange(kept.id);
  }

  function choice(memory, other) {
    if (!mayWrite(other.project)) return null;
    if (![other.project, "global"].includes(memory.project))
      return h("p.muted", `It cannot replace a memory of ${other.project}. Keep both, and it stays as well.`);
    const becomesRule = other.priority === "P0" && memory.priority !== "P0";
    return h(
      "div.actions",
      actionButton("Keep this", () => settle(memory, other, false), {
        "aria-label": `Keep ${quoted(memory)}`,
        "data-key": `${memory.id} over ${other.id}`,
      }),
      h("span.muted", becomesRule ? "It replaces the other, and becomes a rule." : "It replaces the other."),
    );
  }

  const side = (memory, other) =>
    h(
      "div.side",
      h(
        "p.muted",
        `${memory.label}, written `,
        relativeTime(memory.created_at),
        " ",
        ruleTag(memory),
        projectTag(memory.project),
      ),
      memory.heading && h("b.prose", memory.heading),
      h("p.prose.long", recordLink(memory.id, memory.text, memory.project)),
      choice(memory, other),
    );

  const [first, second] = sides;
  const both = actionButton("Keep both", () => settle(first, second, true), { "data-key": `${first.id} ${second.id}` });
  return h(
    "div.callout.conflict",
    side(first, second),
    side(second, first),
    ifWritable(mayWrite(first.project) ? first.project : second.project, h("div.actions", both)),
  );
}

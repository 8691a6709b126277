// The message that follows a replacement, with the button that takes it back.

import { request } from "./api.js";
import { actionButton, toast } from "./forms.js";

/** Says that a new memory has replaced others, and offers to bring those back. `onUndone` is called after that. */
export function offerUndo(text, newId, onUndone) {
  async function undo() {
    const { restored } = await request("POST", `/memories/${newId}/undo`, {});
    toast("Undone. What it replaced holds again.");
    onUndone(restored[0]?.id);
  }
  toast(text, { action: actionButton("Undo", undo) });
}

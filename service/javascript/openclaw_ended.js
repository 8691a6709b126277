// Keeps what was superseded, retracted or forgotten in Treering from reaching the model as current through its notes.
// The files are the user's, and are never written: only what the model is shown of them changes.
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";

import { isNote } from "./openclaw_workspace.js";

/** @import { Client } from "./treering-client/index.js" */
/** @import { Schemas } from "./treering-client/types.js" */

// Long enough for the service to start.
const PATIENCE_MS = 10_000;

/**
 * Resolves to the runs of a note's lines that no longer hold. Notes are never sent to a team's server.
 * @param {Client} client
 * @param {string} path
 * @param {string} text
 */
async function endedLines(client, path, text) {
  if (process.env.TREERING_URL || process.env.TREERING_NO_HOOKS) return [];
  const options = { signal: AbortSignal.timeout(PATIENCE_MS) };
  const project = await client.project(options);
  return (await client.request("POST /watches/ended-lines", { project, path, text }, options)).ended;
}

/**
 * Says what became of some lines. It names a successor only by its id, since a guest's turn has the notes too.
 * @param {Schemas["EndedLines"]} run
 */
function fate({ forgotten, superseded_by }) {
  if (forgotten) return "forgotten at the user's request";
  return superseded_by ? `OUTDATED, replaced by the memory ${superseded_by}` : "NO LONGER TRUE";
}

/**
 * Resolves to a note without its forgotten lines, and with a mark on those that no longer hold. Lines keep their numbers.
 * @param {Client} client
 * @param {string} path
 * @param {string} text
 */
export async function asItHolds(client, path, text) {
  const lines = text.split("\n");
  for (const run of await endedLines(client, path, text)) {
    const more = run.last - run.first;
    const mark = `[Treering: ${more ? `this line and the next ${more}: ` : ""}${fate(run)}]`;
    if (run.forgotten) lines.fill("", run.first, run.last);
    lines[run.first - 1] = run.forgotten ? mark : `${lines[run.first - 1]?.trimEnd()} ${mark}`;
  }
  return lines.join("\n");
}

/**
 * Resolves to the files that OpenClaw is about to put into the system prompt, with the notes as they hold.
 * @param {Client} client
 * @param {string} folder
 * @param {{ path: string, content?: string }[]} files
 */
export function bootstrapAsItHolds(client, folder, files) {
  return Promise.all(
    files.map(async (file) =>
      file.content && isNote(folder, file.path) ? { ...file, content: await asItHolds(client, file.path, file.content) } : file,
    ),
  );
}

/**
 * Resolves to what to tell a model that has read a file with OpenClaw's own tool, or to "".
 * It gets the text itself unchanged, because it may write that back.
 * @param {Client} client
 * @param {string} folder
 * @param {string} name
 */
export async function warningFor(client, folder, name) {
  const path = resolve(folder, name);
  const ended = isNote(folder, path) ? await endedLines(client, path, await readFile(path, "utf8")) : [];
  const lines = ended.map((run) => `- ${run.last > run.first ? `lines ${run.first} to` : "line"} ${run.last}: ${fate(run)}`);
  return lines.length ? ["Treering: do not rely on these lines of the file.", ...lines].join("\n") : "";
}

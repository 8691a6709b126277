// The memory tools that OpenClaw's model calls, answered by Treering.
import { asItHolds } from "./openclaw_ended.js";
import { readNote } from "./openclaw_workspace.js";

/** @import { Client } from "./treering-client/index.js" */
/** @import { CallOptions, Schemas } from "./treering-client/types.js" */

export const TOOL_NAMES = ["memory_search", "memory_get", "memory_store", "memory_supersede"];

const PATIENCE_MS = 10_000;
const HIT_CHARS = 500;
const NOTE_LINES = 200;
const NOTE_CHARS = 20_000;
const ID = /^(?:[em]\d{12}|m\d{6})$/;
const KINDS = ["fact", "decision", "constraint", "preference", "lesson", "note"];

/**
 * Returns the lines of the system prompt that say when to use the tools.
 * @param {{ availableTools: Set<string> }} turn
 */
export function promptSection({ availableTools }) {
  if (!availableTools.has("memory_search")) return [];
  return [
    "## Memory",
    "Treering is your memory. Its rules, and what it finds for a message, come with that message in its own marks.",
    "Before answering about earlier work, decisions, people or preferences, use memory_search, then memory_get.",
    "memory_store is for a decision with its reason, a lasting rule or a lesson, worded to stand alone. " +
      "memory_supersede is for a stored item that the user changes or that proves wrong.",
    "Read your notes with memory_get. It marks the lines that no longer hold, and reads a successor by its id.",
    "",
  ];
}

/**
 * Wraps stored text in the marks by which capture skips it, and which it cannot close early.
 * @param {string} text
 */
function marked(text) {
  return `<treering-memory>\n${text.replace(/<(\/?treering-memory)/gi, "‹$1")}\n</treering-memory>`;
}

/** @param {string} text */
function oneLine(text) {
  const line = text.replace(/\s+/g, " ").trim();
  return line.length > HIT_CHARS ? `${line.slice(0, HIT_CHARS).toWellFormed()}…` : line;
}

/** @param {Schemas["Hit"]} hit */
function hitLine({ id, created_at, kind, project, title, type, text }) {
  const source = type === "memory" && title ? `${oneLine(title)} → ` : "";
  return `- [${id} ${created_at.slice(0, 10)} ${kind ?? "event"} @${oneLine(project)}] ${source}${oneLine(text)}`;
}

/** @param {Schemas["MemoryView"]} memory */
function storedLines({ id, duplicate, conflicts = [], warnings = [] }) {
  const rivals = conflicts.map((old) => `It may conflict with ${old.id} "${oneLine(old.text)}"; if so, supersede one.`);
  return [`${duplicate ? "Known already, and reinforced," : "Stored"} as ${id}.`, ...rivals, ...warnings].join("\n");
}

/**
 * Describes a tool to OpenClaw. The first `required` of its parameters must be given.
 * @param {{ name: string, description: string, required: number, parameters: Record<string, object> }} form
 * @param {(given: any, options: CallOptions) => Promise<string>} answer
 */
function tool({ name, description, required, parameters }, answer) {
  return {
    name,
    label: name.replace("memory_", "Memory "),
    description,
    parameters: { type: "object", properties: parameters, required: Object.keys(parameters).slice(0, required) },
    catalogMode: "direct-only", // or else the model would have to search for it first
    /** @type {(call: string, given: unknown, aborted?: AbortSignal) => Promise<object>} */
    async execute(_, given, aborted) {
      const signal = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(aborted ? [aborted] : [])]);
      return { content: [{ type: "text", text: await answer(given, { signal }) }], details: {} };
    },
  };
}

/**
 * Returns the tools for one workspace.
 * @param {Client} client
 * @param {string} folder
 */
export function memoryTools(client, folder) {
  const text = { type: "string" };
  const count = { type: "integer", minimum: 1 };

  /** @type {(name: string, options: CallOptions) => Promise<string>} */
  async function readStored(name, options) {
    const { id } = await client.request("GET /resolve", { name, project: await client.project(options) }, options);
    if (id.startsWith("e")) {
      const event = await client.request("GET /events/{id}", { id }, options);
      return [`[${id} ${event.status}] ${event.title}`, event.description, event.outcome].filter(Boolean).join("\n");
    }
    const memory = await client.request("GET /memories/{id}", { id }, options);
    const successor = memory.superseded_by ? `, see ${memory.superseded_by}` : "";
    const state = memory.current ? memory.certainty : `NO LONGER HOLDS${successor}`;
    return `[${id} ${memory.created_at.slice(0, 10)} ${state}]\n${memory.text}`;
  }

  return [
    tool(
      {
        name: "memory_search",
        description: "Find what is remembered, by meaning and keyword: earlier conversations, decisions and notes.",
        required: 1,
        parameters: {
          query: text,
          maxResults: count,
          allProjects: { type: "boolean", description: "Also search other agents' workspaces and coding projects" },
        },
      },
      async ({ query, maxResults, allProjects }, options) => {
        const found = await client.search(query, { limit: maxResults, scope: allProjects ? "all" : "project" }, options);
        const lines = found.hits.filter((hit) => !hit.weak).map(hitLine);
        const nothing = `Nothing relevant is stored. Try other words${allProjects ? "" : ", or allProjects"}.`;
        return [lines.length ? marked(lines.join("\n")) : nothing, ...(found.warnings ?? [])].join("\n");
      },
    ),
    tool(
      {
        name: "memory_get",
        description: "Read one memory in full, or lines of MEMORY.md, USER.md or a file in memory/.",
        required: 1,
        parameters: { path: { ...text, description: "A memory's id, or a note's path" }, from: count, lines: count },
      },
      async ({ path, from = 1, lines = NOTE_LINES }, options) => {
        if (ID.test(path)) return marked(await readStored(path, options));
        const note = await readNote(folder, path);
        const all = (await asItHolds(client, note.path, note.text)).trimEnd().split("\n");
        const shown = all.slice(from - 1, from - 1 + lines).join("\n").slice(0, NOTE_CHARS).toWellFormed();
        const next = from + shown.split("\n").length;
        return marked(shown) + (next <= all.length ? `\nIt goes on from line ${next}, of ${all.length}.` : "");
      },
    ),
    tool(
      {
        name: "memory_store",
        description: "Store one thing that a later conversation should know, worded to stand alone, with its reason.",
        required: 1,
        parameters: {
          text,
          kind: { ...text, enum: KINDS },
          rule: { type: "boolean", description: "Show it with every message. Only at the user's word" },
        },
      },
      async ({ text, kind = "fact", rule }, options) =>
        storedLines(await client.remember(text, { kind, priority: rule ? "P0" : "P1" }, options)),
    ),
    tool(
      {
        name: "memory_supersede",
        description: "Replace the memory with this id, which no longer holds, by a new text.",
        required: 3,
        parameters: { id: text, text, reason: text },
      },
      async ({ id: name, text, reason }, options) => {
        const project = await client.project(options);
        const { id } = await client.request("GET /resolve", { name, project, type: "memory" }, options);
        return storedLines(await client.supersede(id, { text, reason }, options));
      },
    ),
  ];
}

// An OpenClaw agent's workspace: its project's client, and its Markdown notes.
import { existsSync } from "node:fs";
import { readFile, realpath } from "node:fs/promises";
import { join, relative, resolve, sep } from "node:path";

import { runCommand } from "./treering-client/command.js";
import { Client } from "./treering-client/index.js";

const NOTES = ["MEMORY.md", "USER.md", "memory"];
const STATUS_MS = 30_000;

/** @type {Map<string, Client>} */
const clients = new Map();
/** @type {Set<string>} */
const watched = new Set();

/**
 * Returns the client for a workspace's project.
 * @param {string[]} command
 * @param {string} folder
 */
export function clientFor(command, folder) {
  const client = clients.get(folder) ?? new Client({ command, cwd: folder, author: "openclaw" });
  clients.set(folder, client);
  return client;
}

/**
 * Has the service follow the notes that have appeared since the last call. They are never sent to a team's server.
 * @param {string[]} command
 * @param {string} folder
 */
export async function watchNotes(command, folder) {
  const paths = NOTES.map((name) => join(folder, name)).filter((path) => !watched.has(path) && existsSync(path));
  if (!paths.length || process.env.TREERING_URL || process.env.TREERING_NO_HOOKS) return;
  const options = { cwd: folder, env: process.env, signal: AbortSignal.timeout(STATUS_MS) };
  const { capturing, project } = await runCommand([...command, "status", "--json"], options);
  for (const path of capturing ? paths : []) {
    await clientFor(command, folder).request("POST /watches", { project, path });
    watched.add(path);
  }
}

/**
 * Resolves to the path and the text of one of the notes. Any other file is refused, also through a link.
 * @param {string} folder
 * @param {string} name
 */
export async function readNote(folder, name) {
  const refusal = new Error(`There is no note ${name}. Give an id, MEMORY.md, USER.md or a file in memory/.`);
  const path = await realpath(resolve(folder, name)).catch(() => Promise.reject(refusal));
  if (!isNote(await realpath(folder), path)) throw refusal;
  return { path, text: await readFile(path, "utf8") };
}

/**
 * Tells whether a path names one of a workspace's notes.
 * @param {string} folder
 * @param {string} path
 */
export function isNote(folder, path) {
  const [top = ""] = relative(folder, path).split(sep);
  return NOTES.includes(top) && path.endsWith(".md");
}

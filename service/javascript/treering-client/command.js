// Runs the `treering` command, which starts the service, names a folder's project and answers hooks.
import { spawn } from "node:child_process";

import { TreeringError } from "./error.js";

/**
 * Returns JSON that is valid UTF-8: a text that was cut in the middle of an emoji has a lone surrogate.
 * @param {unknown} value
 */
export function toJson(value) {
  return JSON.stringify(value, (_, each) => (typeof each === "string" ? each.toWellFormed() : each));
}

/**
 * Resolves to the JSON that a command prints, or to an empty object if it prints nothing.
 * @param {readonly string[]} words
 * @param {{ cwd?: string, env: NodeJS.ProcessEnv, input?: unknown, signal: AbortSignal }} options
 * @returns {Promise<any>}
 */
export function runCommand([program = "", ...words], { cwd, env, input, signal }) {
  return new Promise((resolve, reject) => {
    /** @type {(message: string, cause?: unknown) => void} */
    const fail = (message, cause) => reject(new TreeringError("unreachable", message, { cause }));
    const child = spawn(program, words, { cwd, env, signal, killSignal: "SIGKILL", windowsHide: true });
    let output = "";
    let errors = "";
    child.on("error", (error) => {
      const fix = "Check that the folder exists, and put `treering` on the PATH or name it with `command`.";
      fail(signal.aborted ? "Treering did not answer in time." : `${program} cannot be run. ${fix}`, error);
    });
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (errors += text));
    child.on("close", (status) => {
      const reason = errors.replace(/^error: /m, "").trim();
      if (status !== 0) return fail(reason || `${program} failed, and gave no reason.`);
      try {
        resolve(JSON.parse(output || "{}"));
      } catch (error) {
        fail(`${program} printed no JSON. Is it Treering's command?`, error);
      }
    });
    child.stdin.on("error", () => {}); // it ended without reading, which `close` reports
    child.stdin.end(input === undefined ? "" : toJson(input));
  });
}

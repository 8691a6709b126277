// The client for Node and Bun. It is plain JavaScript with no dependency, so that the plugins need no build or install.
import { toJson } from "./command.js";
import { Connection } from "./connection.js";
import { TreeringError } from "./error.js";
import { send } from "./transport.js";

/** @import { Arguments, CallOptions, ClientOptions, Fields, Hook, HookReply, Reply, Route } from "./types.js" */

export { TreeringError };

// Long enough for the largest batch to be embedded on a slow machine.
const DEFAULT_TIMEOUT_MS = 900_000;
// A hook ends by itself within two seconds of its start.
const HOOK_MS = 3_000;
const WITH_QUERY = ["GET", "DELETE"];

/** Calls Treering in one project. Failures reject with a `TreeringError`. */
export class Client {
  #connection;
  #author;
  #timeoutMs;

  /** @param {ClientOptions} [options] */
  constructor(options = {}) {
    this.#connection = new Connection(options);
    this.#author = options.author ?? process.env.TREERING_AUTHOR;
    this.#timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  /**
   * Calls a route, such as `"POST /memories/{id}/use"`, with its path's, query's and body's fields in one object.
   * It sends just those, so a read without a `project` covers all projects.
   * @template {Route} R
   * @param {R} route
   * @param {Arguments<R>} rest
   * @returns {Promise<Reply<R>>}
   */
  request(route, ...rest) {
    return this.#call(route, rest[0] ?? {}, rest[1]);
  }

  /**
   * Resolves to the project that was named, or else to that of the folder.
   * @param {CallOptions} [options]
   * @returns {Promise<string>}
   */
  project(options) {
    return before(this.#limit(options), this.#connection.project());
  }

  /**
   * Gives what must be known for a task, within a budget of tokens.
   * @param {string} task
   * @param {Fields<"POST /recall", "task" | "format">} [fields]
   * @param {CallOptions} [options]
   * @returns {Promise<Reply<"POST /recall">>}
   */
  recall(task, fields, options) {
    return this.#read("POST /recall", { ...fields, task }, options);
  }

  /**
   * Finds memories and events by keyword and by meaning, best first.
   * @param {string} q
   * @param {Fields<"GET /search", "q">} [fields]
   * @param {CallOptions} [options]
   * @returns {Promise<Reply<"GET /search">>}
   */
  search(q, fields, options) {
    return this.#read("GET /search", { ...fields, q }, options);
  }

  /**
   * Stores a memory, which can be recalled as soon as this resolves.
   * @param {string} text
   * @param {Fields<"POST /memories", "text">} [fields]
   * @param {CallOptions} [options]
   * @returns {Promise<Reply<"POST /memories">>}
   */
  remember(text, fields, options) {
    return this.#inProject("POST /memories", { ...fields, text }, options);
  }

  /**
   * Replaces a memory with new `text`, or with the memory `by`, and gives the successor.
   * @param {string} id
   * @param {Fields<"POST /memories/{id}/supersede", "id">} fields
   * @param {CallOptions} [options]
   * @returns {Promise<Reply<"POST /memories/{id}/supersede">>}
   */
  supersede(id, fields, options) {
    return this.#inProject("POST /memories/{id}/supersede", { ...fields, id }, options);
  }

  /**
   * Tells Treering of a moment in an agent's session, and gives what to add to the model's context.
   *
   * It runs `treering hook`, which respects pauses and private text, keeps captures while the service is down, and
   * starts it. It takes three seconds at most.
   * @param {string} agent
   * @param {Hook} hook
   * @returns {Promise<HookReply>}
   */
  async hook(agent, hook) {
    const reply = await this.#connection.run(["hook", agent], AbortSignal.timeout(HOOK_MS), hook);
    return { context: reply.hookSpecificOutput?.additionalContext ?? "", notice: reply.systemMessage ?? "" };
  }

  /** @param {CallOptions} [options] */
  #limit({ signal } = {}) {
    return AbortSignal.any([AbortSignal.timeout(this.#timeoutMs), ...(signal ? [signal] : [])]);
  }

  /**
   * @param {Route} route
   * @param {Record<string, unknown>} fields
   * @param {CallOptions} [options]
   */
  async #inProject(route, fields, options) {
    const signal = this.#limit(options);
    return this.#call(route, { ...fields, project: fields.project ?? (await this.project({ signal })) }, { signal });
  }

  /**
   * @param {Route} route
   * @param {Record<string, unknown>} fields
   * @param {CallOptions} [options]
   */
  async #read(route, fields, options) {
    const signal = this.#limit(options);
    const project = fields.project ?? (await this.project({ signal }));
    return this.#call(route, { ...(await before(signal, this.#connection.place(project))), ...fields, project }, { signal });
  }

  /**
   * @param {Route} route
   * @param {object} fields
   * @param {CallOptions} [options]
   */
  async #call(route, fields, options) {
    const signal = this.#limit(options);
    const request = { ...encode(route, { ...fields }), author: this.#author, signal };
    const attempt = async () => send(await before(signal, this.#connection.server()), request);
    try {
      return await attempt();
    } catch (error) {
      // Nothing was sent to a local service that was stopping, so a new one may have the request.
      const isRefused = /** @type {any} */ (error).cause?.code === "ECONNREFUSED";
      if (isRefused && this.#connection.reset()) return attempt();
      throw error;
    }
  }
}

/**
 * Puts each field where its route wants it.
 * @param {Route} route
 * @param {Record<string, unknown>} fields
 */
function encode(route, fields) {
  const [method = "", template = ""] = route.split(" ");
  const path = template.replace(/\{(\w+)\}/g, (_, name) => {
    const value = String(fields[name] ?? "").toWellFormed();
    if (!value) throw new TreeringError("refused", `${route} needs \`${name}\`.`);
    delete fields[name];
    return encodeURIComponent(value);
  });
  if (!WITH_QUERY.includes(method)) return { method, target: path, body: toJson(fields) };
  const pairs = Object.entries(fields).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, `${each}`]));
  return { method, target: pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path };
}

/**
 * Stops waiting for the service's start when the signal fires. The start itself goes on, for later calls.
 * @template T
 * @param {AbortSignal} signal
 * @param {Promise<T>} start
 * @returns {Promise<T>}
 */
function before(signal, start) {
  return new Promise((resolve, reject) => {
    const late = () => reject(new TreeringError("unreachable", "The service is still starting. Try again shortly."));
    if (signal.aborted) late();
    signal.addEventListener("abort", late, { once: true });
    start.then(resolve, reject).finally(() => signal.removeEventListener("abort", late));
  });
}

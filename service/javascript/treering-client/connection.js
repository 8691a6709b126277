// Finds the service and the project as the Python client does, by asking the command that is built on it.
import { resolve } from "node:path";

import { runCommand } from "./command.js";
import { TreeringError } from "./error.js";
import { normalUrl } from "./transport.js";

/** @typedef {{ url: string, project: string, token?: string, pid?: number, place?: object }} Address */

// A service that is starting for the first time downloads its model.
const START_MS = 900_000;

/** Where one client's requests go. */
export class Connection {
  #options;
  #url;
  #token;
  /** @type {Promise<Address> | undefined} */
  #address;

  /** @param {import("./types.js").ClientOptions} options */
  constructor(options) {
    this.#options = { ...options, cwd: resolve(options.cwd ?? ".") };
    const team = variable("TREERING_URL");
    const url = options.url ?? (options.home === undefined ? team : undefined);
    this.#url = url === undefined ? undefined : normalUrl(url);
    // The environment's token is only for the environment's server.
    const isTeam = options.token === undefined && team && this.#url === normalUrl(team);
    this.#token = isTeam ? variable("TREERING_TOKEN") : options.token?.trim();
    if (/[^!-~]/.test(this.#token ?? "")) {
      throw new TreeringError("unreachable", "The token holds a character that no token has. Copy it again.");
    }
  }

  /** Resolves to the service, which is started if it is the local one and does not run. */
  async server() {
    if (this.#url) return { url: this.#url, token: this.#token };
    const asked = this.#ask();
    let address = await asked;
    // Another program may have the port of a service that has ended.
    if (!isAlive(address.pid)) {
      if (this.#address === asked) this.#address = undefined;
      address = await this.#ask();
    }
    return { url: address.url, token: this.#token ?? address.token };
  }

  /** Forgets the local service's address, and tells whether there was one. */
  reset() {
    if (!this.#url) this.#address = undefined;
    return !this.#url;
  }

  /** Resolves to the project that was named, or else to that of the folder. */
  async project() {
    return this.#options.project ?? variable("TREERING_PROJECT") ?? (await this.#ask()).project;
  }

  /**
   * Resolves to the fields by which the local service first takes in what the folder's repository shares.
   * @param {unknown} project The project to be read.
   */
  async place(project) {
    const address = this.#url ? undefined : await this.#ask();
    return address?.project === project ? address?.place : undefined;
  }

  /**
   * Runs the command for this service and project.
   * @param {string[]} words
   * @param {AbortSignal} signal
   * @param {object} [input] For stdin, where the folder is added to it.
   */
  run(words, signal, input) {
    const { command = ["treering"], cwd, home, project } = this.#options;
    const env = {
      ...process.env,
      TREERING_URL: this.#url ?? "",
      TREERING_TOKEN: this.#token ?? "",
      ...(home && { TREERING_HOME: home }),
      ...(project && { TREERING_PROJECT: project }),
    };
    return runCommand([...command, ...words], { cwd, env, input: input && { ...input, cwd }, signal });
  }

  /** @returns {Promise<Address>} */
  #ask() {
    return (this.#address ??= this.run(["address", "--json"], AbortSignal.timeout(START_MS)).catch((error) => {
      this.#address = undefined;
      throw error;
    }));
  }
}

/** @param {string} name */
function variable(name) {
  return process.env[name]?.trim() || undefined;
}

/** @param {number | undefined} pid */
function isAlive(pid) {
  try {
    return Boolean(pid && process.kill(pid, 0));
  } catch {
    return false;
  }
}

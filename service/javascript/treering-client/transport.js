// One JSON request to `treering serve`. It avoids `fetch`, which a plugin's host may send through its own proxy.
import http from "node:http";
import https from "node:https";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { TreeringError } from "./error.js";

/** @typedef {{ url: string, token?: string }} Server */
/** @typedef {{ method: string, target: string, body?: string, author?: string, signal: AbortSignal }} Request */

const RATE_RETRIES = 3;
const LONGEST_PAUSE_SECONDS = 30;
const UNSURE = "If this was a write, see whether it is stored before repeating it.";

/**
 * Returns a URL in its normal form. A refusal does not repeat it, since it may hold a password or a token.
 * @param {string} url
 */
export function normalUrl(url) {
  // A bare word may be the token, which must not be looked up as a host.
  const whole = url.includes("://") || !url.includes(":") ? url : `http://${url}`;
  const parts = URL.canParse(whole) ? new URL(whole) : undefined;
  if (!parts || !/^https?:$/.test(parts.protocol) || parts.username || parts.password || parts.search || parts.hash) {
    const fix = "Write it like http://127.0.0.1:8000, without a user, a query or a fragment.";
    throw new TreeringError("unreachable", `The service's address is not a plain HTTP URL. ${fix}`);
  }
  return parts.href.replace(/\/+$/, "");
}

/**
 * Resolves to the reply's JSON. Past the rate limit, it waits as long as it is told and tries a few more times.
 * @param {Server} server
 * @param {Request} request
 * @returns {Promise<any>}
 */
export async function send(server, request) {
  let reply = await exchange(server, request);
  for (let tries = 0; tries < RATE_RETRIES && reply.status === 429 && reply.pause <= LONGEST_PAUSE_SECONDS; tries++) {
    if (await sleep(reply.pause * 1000, false, { signal: request.signal }).catch(() => true)) break;
    reply = await exchange(server, request);
  }
  const { status, text } = reply;
  const json = parsed(text);
  if (status < 300 && json) return json;
  if (typeof json?.detail === "string") throw new TreeringError("refused", json.detail, { status, problem: json });
  const foreign = `The answer (HTTP ${status}) is not Treering's JSON. Check the service's URL.`;
  if (status >= 500) throw new TreeringError("no-reply", `${foreign} ${UNSURE}`, { status });
  throw new TreeringError("refused", foreign, { status });
}

/** @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * @param {Server} server
 * @param {Request} request
 * @returns {Promise<{ status: number, text: string, pause: number }>}
 */
function exchange({ url, token }, { method, target, body, author, signal }) {
  const headers = {
    Accept: "application/json",
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(body && { "Content-Type": "application/json", "Content-Length": Buffer.byteLength(body) }),
    ...(author && { "Treering-Author": encodeURIComponent(author.toWellFormed()) }),
  };
  const base = new URL(url);
  const path = base.pathname.replace(/\/$/, "") + target;
  return new Promise((resolve, reject) => {
    /** @param {NodeJS.ErrnoException} cause */
    const fail = (cause) => {
      if (signal.aborted || ["ECONNRESET", "EPIPE"].includes(cause.code ?? "")) {
        const what = signal.aborted ? "did not answer in time" : "closed the connection without an answer";
        reject(new TreeringError("no-reply", `The service ${what}. ${UNSURE}`, { cause }));
      } else {
        const message = `${url} cannot be reached (${cause.code}). Check the address, and that the server runs.`;
        reject(new TreeringError("unreachable", message, { cause }));
      }
    };
    // Each request has its own connection, so none is sent on one that a restart has closed.
    const options = { method, path, headers, signal, agent: false };
    (base.protocol === "https:" ? https : http)
      .request(base, options, (response) => {
        const pause = Number(response.headers["retry-after"] ?? 1);
        readText(response).then((text) => resolve({ status: response.statusCode ?? 0, text, pause }), fail);
      })
      .on("error", fail)
      .end(body);
  });
}

// The one error class of the `treering` package.

/** @typedef {"refused" | "unreachable" | "no-reply"} ErrorKind */

/** Any failure of a call. Its message says what happened and what to do next. */
export class TreeringError extends Error {
  /**
   * @param {ErrorKind} kind
   * @param {string} message
   * @param {{ status?: number, problem?: import("./types.js").Schemas["Problem"], cause?: unknown }} [details]
   */
  constructor(kind, message, { status, problem, cause } = {}) {
    super(message, { cause });
    this.name = "TreeringError";
    /** After `unreachable` nothing was sent. After `no-reply` a write may or may not have been stored. */
    this.kind = kind;
    /** The HTTP status of a refusal. */
    this.status = status;
    /** The service's own account of a refusal. */
    this.problem = problem;
  }
}

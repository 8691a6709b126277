// Treering for OpenCode: a pack with each prompt, and each turn captured. Installed by `treering setup opencode`.
// OpenCode takes every export for a plugin, and fails the turn if a hook throws, so failures only leave a log line.
import { Client } from "./treering-client/index.js";

/** @import { Hook } from "./treering-client/types.js" */
/**
 * @typedef {object} Session
 * @property {Pick<Hook, "session_id" | "agent_id">} names
 * @property {Promise<unknown>} queue Its hooks go in order, since OpenCode does not wait for those of an event.
 * @property {string} [answer] What the assistant said last. It is unset between turns.
 * @property {boolean} [isCompacting]
 */

/** @type {string[]} */
const COMMAND = __TREERING_COMMAND__;
const EDIT_TOOLS = ["edit", "write", "apply_patch"];

/**
 * Undoes the quotes that `opencode run` puts around an argument with spaces, which would make it a quotation.
 * @param {string} text
 */
function unquoted(text) {
  const isQuoted = process.argv.includes("run") && /^"(?:\\"|[^"])*"$/.test(text);
  return isQuoted ? text.slice(1, -1).replaceAll('\\"', '"') : text;
}

/** @param {{ client: any, directory: string }} host */
export async function Treering({ client: opencode, directory }) {
  /** @type {Map<string, Session>} */
  const sessions = new Map();
  /** @type {Map<string, string>} The arguments of the command whose template is about to be sent. */
  const commands = new Map();
  /** @type {Set<string>} */
  const created = new Set();

  /** @param {unknown} error */
  function log(error) {
    opencode.app.log({ body: { service: "treering", level: "warn", message: String(error) } }).catch(() => {});
    return "";
  }

  /**
   * Resolves to what the hook adds to the context, and shows its notice.
   * @param {Session} session
   * @param {Omit<Hook, "session_id">} hook
   */
  function send(session, hook) {
    const sent = session.queue
      .then(() => new Client({ command: COMMAND, cwd: directory }).hook("opencode", { ...hook, ...session.names }))
      .then(({ context, notice }) => {
        if (notice) opencode.tui.showToast({ body: { message: notice, variant: "info" } }).catch(log);
        return context;
      })
      .catch(log);
    session.queue = sent;
    return sent;
  }

  /**
   * Starts to follow a session, and resolves to its opening. One with a parent is a sub-agent's.
   * @param {string} id
   */
  async function open(id) {
    const { data } = await opencode.session.get({ path: { id }, throwOnError: true });
    const names = data.parentID ? { session_id: data.parentID, agent_id: id } : { session_id: id };
    const session = { names, queue: Promise.resolve() };
    sessions.set(id, session);
    return send(session, { hook_event_name: "SessionStart", source: created.delete(id) ? "startup" : "resume" });
  }

  /** @param {Session} session */
  function endTurn(session) {
    const { answer, names } = session;
    session.answer = undefined;
    session.isCompacting = false;
    if (answer === undefined || names.agent_id) return session.queue;
    return send(session, { hook_event_name: "Stop", last_assistant_message: answer });
  }

  /** @type {Record<string, (input: any, output: any) => Promise<unknown>>} */
  const hooks = {
    async "command.execute.before"({ sessionID, arguments: typed }) {
      commands.set(sessionID, typed);
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      // Attached files and OpenCode's own remarks are synthetic parts.
      const own = parts.filter((/** @type {any} */ part) => part.type === "text" && !part.synthetic && !part.ignored);
      const prompt = unquoted(commands.get(sessionID) ?? own.map((/** @type {any} */ part) => part.text).join("\n"));
      commands.delete(sessionID);
      const opening = sessions.has(sessionID) ? "" : await open(sessionID);
      const session = /** @type {Session} */ (sessions.get(sessionID));
      session.answer = "";
      const pack = await send(session, { hook_event_name: "UserPromptSubmit", prompt });
      const text = [opening, pack].filter(Boolean).join("\n");
      // Parts are ordered by id. A synthetic one is kept for the model, and not shown to the user.
      const id = `${parts.at(-1)?.id}treering`;
      if (text && parts.length) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    async "tool.execute.after"({ sessionID, tool, args }, result) {
      const session = sessions.get(sessionID);
      if (!session || !EDIT_TOOLS.includes(tool)) return;
      const tool_input = { file_path: args.filePath, command: args.patchText };
      const text = await send(session, { hook_event_name: "PostToolUse", tool_name: tool, tool_input });
      if (text) result.output += `\n\n${text}`;
    },

    async "experimental.text.complete"({ sessionID }, { text }) {
      const session = sessions.get(sessionID);
      if (session?.answer !== undefined && !session.isCompacting && text.trim()) session.answer = text;
    },

    async "experimental.session.compacting"({ sessionID }) {
      if (!sessions.has(sessionID)) await open(sessionID);
      const session = /** @type {Session} */ (sessions.get(sessionID));
      session.isCompacting = true;
      await send(session, { hook_event_name: "PreCompact" });
    },

    async event({ event: { type, properties } }) {
      const session = sessions.get(properties?.sessionID);
      if (type === "session.created") created.add(properties.info.id);
      else if (type === "session.compacted" && session) session.isCompacting = false;
      else if (type === "session.idle" && session) await endTurn(session);
    },

    async dispose() {
      const own = [...sessions.values()].filter((session) => !session.names.agent_id);
      await Promise.all(own.map((each) => endTurn(each).then(() => send(each, { hook_event_name: "SessionEnd" }))));
    },
  };
  const guarded = Object.entries(hooks).map(([name, hook]) => [
    name,
    (/** @type {unknown} */ input, /** @type {unknown} */ output) => hook(input, output).catch(log),
  ]);
  return Object.fromEntries(guarded);
}

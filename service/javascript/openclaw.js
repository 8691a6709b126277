// Treering as OpenClaw's memory plugin. Installed by `treering setup openclaw`. A failure here only leaves a log line.
import { bootstrapAsItHolds, warningFor } from "./openclaw_ended.js";
import { clientFor, watchNotes } from "./openclaw_workspace.js";
import { memoryTools, promptSection, TOOL_NAMES } from "./openclaw_tools.js";

/** @import { Hook } from "./treering-client/types.js" */
/** @typedef {{ folder: string, id: string, run?: string, context: string, queue: Promise<unknown> }} Session */

/** @type {string[]} */
const COMMAND = __TREERING_COMMAND__;
// By OpenClaw's session keys, such as `agent:main:telegram:group:-100`.
const GROUP = /^agent:[^:]+:(?:[^:]+:){0,2}(?:group|channel):/i;
const INCOGNITO = /^agent:[^:]+:[^:]+:incognito-/i;
const SUBAGENT = /^agent:[^:]+:(?:subagent|acp):/i;

/**
 * The sessions that have used the memory, by key. OpenClaw loads this file several times in one process.
 * @type {Map<string, Session>}
 */
const sessions = (/** @type {any} */ (globalThis)[Symbol.for("treering.sessions")] ??= new Map());

/**
 * Tells whether a person typed the turn's prompt, and not a timer, a heartbeat or another agent.
 * @param {any} ctx
 */
function isTyped({ trigger, inputProvenance, sessionKey }) {
  return trigger === "user" && (inputProvenance?.kind ?? "external_user") === "external_user" && !SUBAGENT.test(sessionKey);
}

/**
 * Returns what the assistant said last in the turn that has just ended.
 * @param {any[]} messages
 */
function lastAnswer(messages) {
  const turn = messages.slice(messages.findLastIndex((message) => message.role === "user") + 1);
  const texts = turn
    .filter((message) => message.role === "assistant")
    .map(({ content }) => (Array.isArray(content) ? content.flatMap((block) => block.text ?? []).join("\n") : content));
  return texts.findLast((text) => text?.trim() && text.trim() !== "NO_REPLY") ?? "";
}

/** @param {any} api */
function register(api) {
  const settings = api.pluginConfig ?? {};
  /** @param {unknown} error */
  const log = (error) => void api.logger.warn(`treering: ${error instanceof Error ? error.message : error}`);

  /**
   * Sends a session's hooks in order, since OpenClaw starts the next turn without waiting for `agent_end`.
   * @param {Session} session
   * @param {Omit<Hook, "session_id">} hook
   */
  function send(session, hook) {
    const sent = session.queue
      .then(() => clientFor(COMMAND, session.folder).hook("openclaw", { ...hook, session_id: session.id }))
      .then((reply) => reply.context, log);
    session.queue = sent;
    return sent;
  }

  api.registerMemoryCapability({ promptBuilder: promptSection });

  api.registerHook(
    "agent:bootstrap",
    async (/** @type {any} */ { context }) => {
      const { workspaceDir: folder, bootstrapFiles: files } = context;
      context.bootstrapFiles = (await bootstrapAsItHolds(clientFor(COMMAND, folder), folder, files).catch(log)) ?? files;
    },
    { name: "treering-notes" },
  );

  api.registerAgentToolResultMiddleware(
    async (/** @type {any} */ { toolName, args, cwd, isError, result }, /** @type {any} */ ctx) => {
      const folder = sessions.get(ctx.sessionKey)?.folder ?? cwd;
      if (toolName !== "read" || isError || !folder || typeof args.path !== "string") return undefined;
      const text = await warningFor(clientFor(COMMAND, folder), folder, args.path).catch(log);
      return text ? { result: { ...result, content: [...result.content, { type: "text", text }] } } : undefined;
    },
    { runtimes: ["openclaw"] },
  );

  // This is the one place that decides who may use the memory: a turn without the tools gets no recall or capture.
  api.registerTool(
    (/** @type {any} */ ctx) => {
      const isOwners = ctx.senderIsOwner ?? !ctx.requesterSenderId;
      if (!ctx.workspaceDir || !isOwners || (GROUP.test(ctx.sessionKey) && !settings.groups)) return null;
      return memoryTools(clientFor(COMMAND, ctx.workspaceDir), ctx.workspaceDir);
    },
    { names: TOOL_NAMES },
  );

  api.on(
    "before_prompt_build",
    async (/** @type {any} */ event, /** @type {any} */ ctx) => {
      const { sessionKey, sessionId: id, workspaceDir: folder, runId: run } = ctx;
      if (!ctx.toolAuthority?.allows("memory_search") || INCOGNITO.test(sessionKey) || !isTyped(ctx)) return undefined;
      const known = sessions.get(sessionKey);
      // A run builds its prompt again after a compaction, or for a fallback model.
      if (run && known?.run === run) return { prependContext: known?.context };
      /** @type {Session} */
      const session = { folder, id, run, context: "", queue: known?.queue ?? Promise.resolve() };
      sessions.set(sessionKey, session);
      if (settings.watchNotes !== false) watchNotes(COMMAND, folder).catch(log);
      const opening = event.messages.length ? "" : await send(session, { hook_event_name: "SessionStart", source: "startup" });
      const prompt = event.currentUserMessage ?? event.prompt;
      const pack = await send(session, { hook_event_name: "UserPromptSubmit", prompt });
      session.context = [opening, pack].filter(Boolean).join("\n");
      return { prependContext: session.context };
    },
    { requiresToolAuthority: true },
  );

  // After a failure the run may be tried again. If it is not, the prompt is captured without an answer.
  api.on("agent_end", async (/** @type {any} */ event, /** @type {any} */ ctx) => {
    const session = sessions.get(ctx.sessionKey);
    if (!session || session.run !== ctx.runId || !event.success) return;
    await send(session, { hook_event_name: "Stop", last_assistant_message: lastAnswer(event.messages) });
  });

  // Every finished turn is captured by now, and an unfinished turn's prompt is on disk.
  api.on("before_compaction", async (/** @type {unknown} */ _, /** @type {any} */ ctx) => {
    const { sessionKey, sessionId: id, workspaceDir: folder } = ctx;
    const isPrivate = id && folder && ![GROUP, INCOGNITO, SUBAGENT].some((kind) => kind.test(sessionKey));
    const session = sessions.get(sessionKey) ?? (isPrivate && { folder, id, context: "", queue: Promise.resolve() });
    if (session) await send(session, { hook_event_name: "PreCompact" });
  });

  api.on("session_end", async (/** @type {any} */ event) => {
    const session = sessions.get(event.sessionKey);
    if (!session || session.id !== event.sessionId || event.reason === "compaction") return;
    await send(session, { hook_event_name: "SessionEnd" });
    if (sessions.get(event.sessionKey) === session) sessions.delete(event.sessionKey);
  });
}

export default { id: "treering", name: "Treering", kind: "memory", register };

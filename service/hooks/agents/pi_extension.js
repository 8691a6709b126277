// Treering for pi: each model call gets a context of constant size, and each run is captured.
// Installed by `treering setup pi`. Whatever goes wrong here, pi goes on with its own history.
import { spawn } from "node:child_process";

const COMMAND = __TREERING_COMMAND__;
const PATIENCE_MS = 1800;
const BUDGET_TOKENS = 32000;
const MOST_TOKENS = 200000;
// The rest of the model's window is for pi's system prompt, its tools and the answer.
const WINDOW_SHARE = 0.5;

/** Resolves to the command's JSON, or to undefined if it fails or is late. */
function treering(words, input, cwd) {
  return new Promise((resolve) => {
    const body = JSON.stringify(input, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
    const child = spawn(COMMAND[0], [...COMMAND.slice(1), ...words], { cwd, stdio: ["pipe", "pipe", "ignore"] });
    const chunks = [];
    const finish = (reply) => {
      clearTimeout(timer);
      resolve(reply);
    };
    const timer = setTimeout(() => {
      child.kill("SIGKILL");
      child.stdout.destroy();
      resolve(undefined);
    }, PATIENCE_MS);
    child.on("error", () => finish(undefined));
    child.on("close", (status) => {
      try {
        finish(status === 0 ? JSON.parse(Buffer.concat(chunks).toString()) : undefined);
      } catch {
        finish(undefined);
      }
    });
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.stdin.on("error", () => {});
    child.stdin.end(body);
  });
}

function budget(ctx) {
  const chosen = Number.parseInt(process.env.TREERING_CONTEXT_BUDGET ?? "", 10);
  if (chosen > 0) return Math.min(chosen, MOST_TOKENS);
  return Math.min(BUDGET_TOKENS, Math.floor((ctx.model?.contextWindow || Infinity) * WINDOW_SHARE));
}

function lastWords(messages, role) {
  const content = messages.findLast((message) => message.role === role)?.content ?? "";
  if (typeof content === "string") return content;
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

function hook(name, ctx, fields = {}) {
  const session = { session_id: ctx.sessionManager.getSessionId(), transcript_path: ctx.sessionManager.getSessionFile() };
  return treering(["hook", "pi"], { hook_event_name: name, cwd: ctx.cwd, ...session, ...fields }, ctx.cwd);
}

export default function (pi) {
  const on = (name, handler) => pi.on(name, (event, ctx) => handler(event, ctx).catch(() => undefined));

  // pi stores a template's body, or an extension's prompt, as the user's message. A note says what was typed for it.
  const inputs = [];
  const notes = [];
  let prompt;
  on("input", async ({ text, source }) => {
    inputs.push({ sent: text, text: source === "extension" ? "" : text });
  });

  on("message_end", async ({ message }) => {
    if (message.role !== "user") return;
    const sent = lastWords([message], "user");
    const unchanged = inputs.findIndex((input) => input.sent === sent);
    prompt = inputs.splice(unchanged, 1)[0]?.text ?? sent; // or else the latest, which was expanded
    if (prompt !== sent) notes.push({ timestamp: message.timestamp, text: prompt });
  });

  // By now pi has stored the message, so the note comes after it.
  on("message_start", async () => {
    for (const note of notes.splice(0)) pi.appendEntry("treering-typed", note);
  });

  on("agent_end", async ({ messages }, ctx) => {
    const said = { prompt: prompt ?? lastWords(messages, "user"), last_assistant_message: lastWords(messages, "assistant") };
    await hook("Stop", ctx, said);
  });

  on("session_shutdown", async (_, ctx) => {
    await hook("SessionEnd", ctx);
  });

  // The hooks above then only note the turns that a later, resumed session must not capture.
  if (process.env.TREERING_NO_HOOKS) return;

  // Without a prompt the hook adds no context, and only says what was learnt. Nothing waits for it.
  on("agent_start", async (_, ctx) => {
    if (!ctx.hasUI) return;
    hook("UserPromptSubmit", ctx)
      .then((reply) => reply?.systemMessage && ctx.ui.notify(reply.systemMessage, "info"))
      .catch(() => undefined);
  });

  on("context", async ({ messages }, ctx) => {
    // pi's `!!command` keeps its output from the model, so it is kept from Treering too.
    const history = messages.filter((message) => !message.excludeFromContext);
    const request = { messages: history, budget: budget(ctx), session: ctx.sessionManager.getSessionId() };
    // The hooks capture the session, from a transcript that also holds what pi has compacted away.
    const reply = await treering(["compress", "--history"], { ...request, agent: "pi", capture: false }, ctx.cwd);
    return Array.isArray(reply?.messages) && reply.messages.length ? { messages: reply.messages } : undefined;
  });

  on("tool_result", async ({ toolName, input, content, isError }, ctx) => {
    if (isError || !["edit", "write"].includes(toolName)) return undefined;
    const reply = await hook("PostToolUse", ctx, { tool_name: toolName, tool_input: { path: input.path } });
    const text = reply?.hookSpecificOutput?.additionalContext;
    return text ? { content: [...content, { type: "text", text }] } : undefined;
  });
}

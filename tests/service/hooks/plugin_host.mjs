// Stands in for OpenClaw or OpenCode: loads an installed plugin, plays the events on stdin, and prints its answers.
import { json } from "node:stream/consumers";

const [host, file] = process.argv.slice(2);
const plugin = await import(file);
const answers = [];
const logged = [];

async function openclaw(events, pluginConfig) {
  const hooks = {};
  let makeTools;
  let tools = [];
  plugin.default.register({
    pluginConfig,
    logger: { warn: (line) => logged.push(line) },
    registerMemoryCapability() {},
    registerTool: (factory) => (makeTools = factory),
    registerHook: (name, hook) => (hooks[name] = hook),
    registerAgentToolResultMiddleware: (hook) => (hooks.tool_result = hook),
    on: (name, hook) => (hooks[name] = hook),
  });
  const toolAuthority = { allows: (name) => tools.some((tool) => tool.name === name) };
  for (const [name, event, ctx] of events) {
    const tool = tools.find((each) => each.name === name);
    if (name === "tools") tools = makeTools(ctx) ?? [];
    else if (tool) answers.push(await tool.execute("call", event).then((result) => result.content[0].text, String));
    else if (name === "agent:bootstrap") answers.push(await hooks[name](event).then(() => event.context.bootstrapFiles));
    else if (name === "tool_result") answers.push((await hooks[name](event, ctx))?.result.content ?? null);
    else answers.push((await hooks[name](event, { ...ctx, toolAuthority }))?.prependContext ?? null);
  }
}

async function opencode(events, parents) {
  const client = {
    app: { log: async ({ body }) => logged.push(body.message) },
    session: { get: async ({ path }) => ({ data: { parentID: parents[path.id] } }) },
  };
  const hooks = await plugin.Treering({ client, directory: process.cwd() });
  for (const [name, input, output] of events) {
    const done = hooks[name](input, output);
    if (name !== "event") await done;
    answers.push(output);
  }
}

const { events, options } = await json(process.stdin);
await { openclaw, opencode }[host](events, options);
console.log(JSON.stringify({ answers, logged }));

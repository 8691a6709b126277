export { Client, TreeringError } from "./index.js";
export type { paths } from "./schema.js";
export type { CallOptions, ClientOptions, Hook, HookReply, Input, Reply, Route, Schemas } from "./types.js";

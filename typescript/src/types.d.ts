import type { components, paths } from "./schema.js";

/** Every request and reply by name, as in `Schemas["MemoryView"]`. */
export type Schemas = components["schemas"];

export interface ClientOptions {
  /** A service to call. By default it is `TREERING_URL`, or else the local one, which is started if need be. */
  url?: string;
  /** By default `TREERING_TOKEN`, for `TREERING_URL` only, or the local service's own. */
  token?: string;
  /** By default `TREERING_PROJECT`, or else the project of `cwd`. */
  project?: string;
  /** The folder whose project is meant. By default the working folder. */
  cwd?: string;
  /** A data folder, whose service is then used whatever `TREERING_URL` says. */
  home?: string;
  /** Who makes the changes. By default `TREERING_AUTHOR`. */
  author?: string;
  /** How long a call may take, with the service's start. By default 15 minutes. */
  timeoutMs?: number;
  /** The words that run Treering's command. By default `["treering"]`. */
  command?: readonly string[];
}

export interface CallOptions {
  signal?: AbortSignal;
}

/** A moment in an agent's session, in the fields of Claude Code's hooks. */
export interface Hook {
  hook_event_name: "SessionStart" | "UserPromptSubmit" | "PostToolUse" | "Stop" | "PreCompact" | "SessionEnd";
  session_id: string;
  /** Set in a sub-agent's session, of which nothing is captured. */
  agent_id?: string;
  /** Why a session starts: `startup` or `resume`. For a prompt that no person typed, `system`. */
  source?: string;
  prompt?: string;
  last_assistant_message?: string;
  tool_name?: string;
  tool_input?: Record<string, unknown>;
}

export interface HookReply {
  /** What to add to the model's context. It may be empty. */
  context: string;
  /** What to show to the user. It may be empty. */
  notice: string;
}

type Method = "get" | "post" | "put" | "patch" | "delete";
type Json<Message> = Message extends { content: { "application/json": infer Value } } ? Value : never;
type OrEmpty<Value> = [NonNullable<Value>] extends [never] ? {} : NonNullable<Value>;
type Flat<Value> = { [Key in keyof Value]: Value[Key] };

type Operations = {
  [Path in keyof paths]: {
    [M in Method]: paths[Path][M] extends { responses: infer Replies }
      ? [Json<Replies[keyof Replies]>] extends [never]
        ? never
        : paths[Path][M] extends { requestBody: { content: { "application/x-ndjson": unknown } } }
          ? never
          : { route: `${Uppercase<M>} ${Path}`; operation: paths[Path][M] }
      : never;
  }[Method];
}[keyof paths];
type Operation<R extends Route> = Extract<Operations, { route: R }>["operation"];

/** Each route that takes and gives JSON, such as `"GET /memories/{id}"`. */
export type Route = Operations["route"];

type Body<R extends Route> = Exclude<Json<Operation<R>["requestBody"]>, unknown[]>;

/** The fields of a route's path, and of its query or body. */
export type Input<R extends Route> = Flat<
  OrEmpty<Operation<R>["parameters"]["path"]> &
    (R extends `${"GET" | "DELETE"} ${string}` ? OrEmpty<Operation<R>["parameters"]["query"]> : OrEmpty<Body<R>>)
>;

/** What a route answers when it succeeds. */
export type Reply<R extends Route> = Operation<R>["responses"] extends infer All ? Json<All[keyof All]> : never;

/** A route's fields without those that a method takes by position. `project` is by default the client's. */
export type Fields<R extends Route, Given extends string> = Flat<
  Omit<Input<R>, Given | "project"> & { project?: string }
>;

export type Arguments<R extends Route> =
  {} extends Input<R> ? [fields?: Input<R>, options?: CallOptions] : [fields: Input<R>, options?: CallOptions];

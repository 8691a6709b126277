// The packed client against a real service. It needs `treering` on the PATH.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { resolve } from "node:path";
import { after, test, type TestContext } from "node:test";

import { Client, TreeringError, type Schemas } from "treering";

const home = resolve("data");
mkdirSync(home);
writeFileSync(`${home}/config.toml`, "require_tokens = true\n");
const client = new Client({ home, author: "小组 a" });

function treering(...words: string[]) {
  const env = { ...process.env, TREERING_HOME: home, TREERING_URL: "" };
  return JSON.parse(execFileSync("treering", ["--json", ...words], { env, encoding: "utf8" }));
}

async function otherServer(t: TestContext, listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

after(() => treering("stop"));

test("starts the local service, finds its token, and works in the folder's project", async () => {
  const memory: Schemas["MemoryView"] = await client.remember("Prices are stored as integer cents.", { kind: "fact" });
  assert.equal(memory.project, treering("status").project);
  assert.match((await client.recall("how are prices stored?", { budget: 300 })).text, /integer cents/);
  const newer = await client.supersede(memory.id, { text: "Prices are stored as decimals.", reason: "Three places" });
  assert.deepEqual((await client.search("prices")).hits.map((hit) => hit.id), [newer.id]);
});

test("takes in what the folder's repository shares before a read", async () => {
  const [shop, cwd] = [resolve("shop"), resolve("clone")];
  const git = (...words: string[]) => execFileSync("git", ["-c", "user.name=Ada", "-c", "user.email=a@example.com", ...words]);
  const env = { ...process.env, TREERING_HOME: resolve("adas-data") };
  git("init", "--quiet", shop);
  for (const words of [["remember", "Refunds go through the ledger"], ["sync"], ["stop"]]) {
    execFileSync("treering", words, { env, cwd: shop, stdio: "ignore" });
  }
  git("-C", shop, "add", ".");
  git("-C", shop, "commit", "--quiet", "--message", "Share memory");
  git("clone", "--quiet", shop, cwd);
  assert.match((await new Client({ home, cwd }).recall("how do refunds go?")).text, /by Ada\] Refunds/);
});

test("puts fields in the path, the query and the body, and keeps text as text", async () => {
  const project = "a b/c?d&e=#价";
  const event = await client.request("POST /events", { project, title: "Cut in an emoji \ud83d" });
  await client.request("POST /events/{id}/done", { id: event.id, outcome: "Done & dusted" });
  const { events } = await client.request("GET /events", { project, status: "done", ref: null });
  assert.deepEqual(events.map((each) => each.outcome), ["Done & dusted"]);
  const { id } = await client.remember("Ovens are cleaned on Fridays.", { project });
  assert.equal((await client.request("POST /memories/{id}/confirm", { id })).certainty, "confirmed");
  await client.request("DELETE /memories/{id}", { id });
  assert.deepEqual((await client.search("ovens", { project, without: ["graph", "vector"] })).hits, []);
});

test("the manual's example runs", () => {
  const env = { ...process.env, TREERING_HOME: home };
  assert.match(execFileSync(process.execPath, ["example.js"], { env, encoding: "utf8" }), /a password.*Refused with 409/s);
});

test("the types refuse what the service refuses", async () => {
  const refused = { name: "TreeringError", kind: "refused" };
  // @ts-expect-error: no such kind
  await assert.rejects(client.remember("A text", { kind: "rumour" }), { ...refused, status: 422, message: /kind/ });
  // @ts-expect-error: no title
  await assert.rejects(client.request("POST /events", { project: "shop" }), { ...refused, message: /title/ });
  // @ts-expect-error: no such route
  await assert.rejects(client.request("GET /nothing"), { ...refused, status: 404 });
  // @ts-expect-error: no id
  await assert.rejects(client.request("GET /memories/{id}"), { ...refused, message: /needs `id`/ });
  // @ts-expect-error: no such field in the reply
  assert.equal((await client.request("GET /health")).mood, undefined);
});

test("takes a URL and a token, and then needs no command", async () => {
  const { url, token } = treering("address");
  const options = { url, project: "shop", command: ["/no/such/program"] };
  assert.equal((await new Client({ ...options, token }).remember("Refunds take a week.")).project, "shop");
  const error = await new Client(options).search("refunds").catch((error) => error);
  assert.ok(error instanceof TreeringError && error.status === 401 && error.problem?.fix);
  assert.equal(await new Client({ url, token }).project(), await client.project());
});

test("sends the environment's token only to the environment's server, and follows no redirect", async (t) => {
  const { url, token } = treering("address");
  Object.assign(process.env, { TREERING_URL: url, TREERING_TOKEN: token });
  t.after(() => ["TREERING_URL", "TREERING_TOKEN"].forEach((name) => delete process.env[name]));
  assert.ok((await new Client().request("GET /projects")).projects.length);
  const seen: unknown[] = [];
  const other = await otherServer(t, (request, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(302, { Location: `${url}/health` }).end();
  });
  await assert.rejects(new Client({ url: other }).request("GET /health"), { status: 302 });
  assert.deepEqual(seen, [undefined]);
});

test("waits out a rate limit, and gives up on a server that hangs", async (t) => {
  let calls = 0;
  const url = await otherServer(t, (request, response) => {
    if (request.url !== "/health") return;
    response.writeHead(calls++ ? 200 : 429, { "Retry-After": "0" }).end('{"status": "ok"}');
  });
  assert.equal((await new Client({ url }).request("GET /health")).status, "ok");
  await assert.rejects(new Client({ url, timeoutMs: 500 }).request("GET /status"), { kind: "no-reply" });
});

test("names what is wrong with a command, an address or a token", async () => {
  await assert.rejects(new Client({ command: ["/no/such/program"] }).search("x"), { message: /cannot be run/ });
  const misplaced = new Client({ home: `${home}/config.toml` });
  await assert.rejects(misplaced.search("x"), { message: /^The data folder .* is a file/ });
  assert.throws(() => new Client({ url: "http://me:secret@127.0.0.1" }), { message: /^(?!.*secret).*plain HTTP URL/ });
  assert.throws(() => new Client({ url: "http://127.0.0.1", token: "a\nb" }), { message: /token/ });
});

test("starts the service again after it has stopped", async () => {
  treering("stop");
  assert.match((await client.recall("how are prices stored?")).text, /decimals/);
});

// Packs the client, installs the tarball in a scratch project, and there compiles and runs client.test.ts
// and the manual's example.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const { name, version } = JSON.parse(readFileSync("package.json", "utf8"));
const project = mkdtempSync(join(tmpdir(), "treering-typescript-"));
const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !key.startsWith("TREERING_")));
const run = (cwd, program, ...words) => execFileSync(program, words, { cwd, env, stdio: "inherit" });
try {
  run(".", "npm", "pack", "--silent");
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  cpSync("test/client.test.ts", join(project, "client.test.ts"));
  const [, example] = /```ts\n(.*?)```/s.exec(readFileSync("../docs/reference/typescript.md", "utf8"));
  writeFileSync(join(project, "example.ts"), example);
  const tarball = resolve(`${name}-${version}.tgz`);
  run(project, "npm", "install", "--prefix", project, "--silent", "--offline", "--no-audit", tarball);
  const types = ["--typeRoots", resolve("node_modules/@types"), "--types", "node"];
  run(project, "tsc", "--strict", "--module", "nodenext", "--target", "es2022", ...types, "client.test.ts", "example.ts");
  run(project, process.execPath, "--test", "--test-reporter", "spec", "client.test.js");
} finally {
  rmSync(project, { recursive: true, force: true });
}

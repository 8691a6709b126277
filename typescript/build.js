// Builds dist/ for `npm pack`: the client as it is, the declarations of its JSDoc, and the types in src/.
import { execSync } from "node:child_process";
import { cpSync, rmSync } from "node:fs";

rmSync("dist", { recursive: true, force: true });
cpSync("../service/javascript/treering-client", "dist", { recursive: true });
cpSync("src", "dist", { recursive: true });
cpSync("../LICENSE", "dist/LICENSE");
execSync("tsc --project tsconfig.build.json", { stdio: "inherit" });

import { cpSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { startIdentityProvider, type User } from "../sandbox/identity-provider.ts";
import { mustRun } from "../sandbox/processes.ts";
import { program, ROOT } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { CALLBACK, RECIPE_PROGRAMS, USERS } from "../sandbox/sign-in-recipe.ts";
import { certificateFor } from "./certificates.ts";
import { blockIn, runLines } from "./docs.ts";

export const linesWith = (text: string) => blockIn("docs/walkthrough.md", text);

/** Runs the README's installation in `cwd`, on a sandbox that has only booted. Resolves to what it prints after `func deploy`. */
export async function followReadme(sandbox: Sandbox, cwd: string) {
  symlinkSync(join(ROOT, "eventing"), join(cwd, "eventing"));
  const [before, after] = blockIn("README.md", "func deploy").split(/^func deploy .*\n/m);
  await runLines(sandbox, before, cwd);
  await sandbox.eventingReady();
  await sandbox.deployFunction();
  return runLines(sandbox, after, cwd);
}

/** What the walk-through asks its reader to bring. Resolves to the variables that its lines read. */
export async function prepareWalkthrough(sandbox: Sandbox) {
  for (const name of RECIPE_PROGRAMS) program(name);
  const { files } = await certificateFor("*.example.com");
  // The docs' lines have the sandbox's folder for their home.
  cpSync(dirname(files.key), join(sandbox.folder, "certs"), { recursive: true });
  const provider = sandbox.own(
    await startIdentityProvider(await sandbox.block.freePort(), CALLBACK, Object.values(USERS)),
  );
  return { ISSUER_URL: provider.issuer, CLIENT_ID: provider.clientId, CLIENT_SECRET: provider.clientSecret };
}

/** Runs the README's installation and the walk-through's first two steps. */
export async function followWalkthrough(sandbox: Sandbox, cwd: string) {
  const client = await prepareWalkthrough(sandbox);
  await followReadme(sandbox, cwd);
  for (const text of ["TLS_SECRET", "ISSUER_URL"]) await runLines(sandbox, linesWith(text), cwd, client);
}

/** Signs in at the recipe's login host with curl, and resolves to the session's cookie. */
export async function cookieOf(sandbox: Sandbox, { email, password }: User) {
  const jar = join(sandbox.folder, "cookies");
  rmSync(jar, { force: true });
  const route = ["--noproxy", "*", "--connect-to", `:443:${new URL(sandbox.caddy.url).host}`];
  const curl = (...args: string[]) =>
    mustRun("curl", ["-sSkL", ...route, "-b", jar, "-c", jar, "-o", "/dev/null", ...args]);
  const form = await curl("-w", "%{url_effective}", "https://login.example.com/oauth2/start?rd=/");
  await curl("--data-urlencode", `email=${email}`, "--data-urlencode", `password=${password}`, form);
  return `_oauth2_proxy=${/\t_oauth2_proxy\t(\S+)/.exec(readFileSync(jar, "utf8"))[1]}`;
}

import { cpSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { startIdentityProvider } from "../sandbox/identity-provider.ts";
import { ROOT } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { CALLBACK, USERS } from "../sandbox/sign-in-recipe.ts";
import { certificateFor } from "./certificates.ts";
import { blockIn, runLines } from "./docs.ts";

export const linesWith = (text: string) => blockIn("docs/walkthrough.md", text);

/** Runs the walk-through's first two steps in `cwd`, on a sandbox that has only booted. */
export async function followWalkthrough(sandbox: Sandbox, cwd: string) {
  const { files } = await certificateFor("*.example.com");
  // The docs' lines have the sandbox's folder for their home.
  cpSync(dirname(files.key), join(sandbox.folder, "certs"), { recursive: true });
  symlinkSync(join(ROOT, "eventing"), join(cwd, "eventing"));
  const provider = sandbox.own(
    await startIdentityProvider(await sandbox.block.freePort(), CALLBACK, Object.values(USERS)),
  );

  const [before, after] = linesWith("func deploy").split(/^func deploy .*\n/m);
  await runLines(sandbox, before, cwd);
  await sandbox.eventingReady();
  await sandbox.deployFunction();
  await runLines(sandbox, after, cwd);
  const client = { ISSUER_URL: provider.issuer, CLIENT_ID: provider.clientId, CLIENT_SECRET: provider.clientSecret };
  await runLines(sandbox, linesWith("ISSUER_URL"), cwd, client);
}

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createServer } from "vite";
import { deployment } from "../sandbox/objects.ts";
import { temporaryFolder } from "../sandbox/processes.ts";
import { blockIn } from "../support/docs.ts";
import { as } from "../support/login.ts";
import { requiringOwners, useRouter } from "../support/router.ts";

const annotations = { owner: "dev", ports: "3000", share: "3000=qa" };
const { visit, addressOf } = useRouter([...requiringOwners(), deployment("vscode", { annotations })]);

async function answerOfViteWith(config: string) {
  const root = temporaryFolder();
  writeFileSync(join(root, "index.html"), "<h1>The app</h1>");
  writeFileSync(join(root, "vite.config.mjs"), config);
  // The Pod's own address stands for 0.0.0.0.
  const server = { host: addressOf("Deployment", "vscode"), port: 3000, strictPort: true };
  const vite = await (await createServer({ root, server, logLevel: "silent" })).listen();
  const { status, text } = await visit("vscode-3000", as("qa")).finally(() => vite.close());
  return `${status} ${text}`;
}

test("Vite refuses a shared port's host, until it has the line that the docs give", async () => {
  assert.match(await answerOfViteWith("export default {}"), /^403 .*allowedHosts/s);
  assert.match(await answerOfViteWith(blockIn("docs/sign-in.md", "allowedHosts")), /^200 .*The app/s);
});

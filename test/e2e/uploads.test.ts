import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { test } from "node:test";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { bodyOf, shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { blockIn } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, deployLogin, SIGN_IN } from "../support/login.ts";

const FILE = randomBytes(2 ** 20);
const digestOf = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

/** It reports progress before it has read anything, and ends with the digest of all that it got. */
const app = createServer(async (request, response) => {
  response.write("started\n");
  response.end(digestOf(await bodyOf(request).catch(() => Buffer.alloc(0))));
});

const { sandbox, hasStatus, synced } = useSandbox(async (sandbox) => {
  await sandbox.install({ flags: ["--sleep"] });
  await sandbox.deploy("files", { podAnnotations: { "sandbox/listen": "false" } });
  await listen(app, (await sandbox.pod("files")).address, 8089);
  sandbox.own({ stop: () => shut(app) });
  await hasStatus("files", { url: "files.example.com" });
});

/** Sends the rest only once the answer has begun. A Caddy that discards what is left of the body waits for it instead. */
async function assertArrivesWhole(caddy: CaddyProcess, headers = {}) {
  const upload = request(caddy.url, {
    method: "POST",
    agent: false,
    headers: { host: "files.example.com", connection: "keep-alive", ...headers },
  });
  upload.write(FILE.subarray(0, 1024));
  const [response] = await once(upload, "response", { signal: AbortSignal.timeout(15_000) });
  upload.end(FILE.subarray(1024));
  assert.equal(String(await bodyOf(response)), `started\n${digestOf(FILE)}`);
}

test("an upload to an app that answers while it reads arrives whole", () => assertArrivesWhole(sandbox.caddy));

test("with an operator's own Caddy, doctor names the lines, and those of the docs are enough", async () => {
  const sites = (port: number) => `:${port} {\nrespond 404\n}`;
  const on = (caddy: CaddyProcess) => ["--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0"];
  const { stdout } = await sandbox.cli("doctor", ...on(await sandbox.ownCaddy(sites)));
  assert.match(stdout, /server-options +warn .*"enable_full_duplex".*\n.*"max_header_size 32KiB".*\n.*read_header 10s/);

  const mended = await sandbox.ownCaddy(sites, blockIn("docs/own-caddy.md", "enable_full_duplex").trim().slice(1, -1));
  assert.equal((await sandbox.cli("sync", ...on(mended))).code, 0);
  assert.doesNotMatch((await sandbox.cli("doctor", ...on(mended))).stdout, /server-options/);
  await assertArrivesWhole(mended);
});

test("it also arrives whole behind sign-in and sleep", async () => {
  await deployLogin(sandbox, "default");
  await sandbox.annotate("files", { owner: "dev" });
  await applyPolicy(sandbox, "default", "all", {
    auth: { forward: { ...SIGN_IN, ownership: {} } },
    sleep: { after: "1h" },
  });
  await synced();
  await assertArrivesWhole(sandbox.caddy, as("dev").headers);
});

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { test } from "node:test";
import { bodyOf, shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { deployment } from "../sandbox/objects.ts";
import { as, SIGN_IN } from "../support/login.ts";
import { loginIn, useRouter } from "../support/router.ts";

const FILE = randomBytes(2 ** 20);
const digestOf = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

/** It reports progress before it has read anything, and ends with the digest of all that it got. */
const app = createServer(async (request, response) => {
  response.write("started\n");
  response.end(digestOf(await bodyOf(request).catch(() => Buffer.alloc(0))));
});

const router = useRouter([deployment("files", { podAnnotations: { "sandbox/listen": "false" } })], {}, startApp);
const { apply, annotate, attach, addressOf } = router;

/** Sends the rest only once the answer has begun. A Caddy that discards what is left of the body waits for it instead. */
async function assertArrivesWhole(headers = {}) {
  const upload = request(router.caddy.url, {
    method: "POST",
    agent: false,
    headers: { host: "files.example.com", connection: "keep-alive", ...headers },
  });
  upload.write(FILE.subarray(0, 1024));
  const [response] = await once(upload, "response", { signal: AbortSignal.timeout(15_000) });
  upload.end(FILE.subarray(1024));
  assert.equal(String(await bodyOf(response)), `started\n${digestOf(FILE)}`);
}

async function startApp() {
  await listen(app, addressOf("Deployment", "files"), 8089);
  router.own({ stop: () => shut(app) });
}

test("an upload to an app that answers while it reads arrives whole", () => assertArrivesWhole());

test("it also arrives whole behind sign-in and sleep", async () => {
  await apply(...loginIn("default"));
  await annotate("files", { owner: "dev" });
  await attach("all", {
    auth: { forward: { ...SIGN_IN, ownership: {} } },
    sleep: { after: "1h" },
  });
  await assertArrivesWhole(as("dev").headers);
});

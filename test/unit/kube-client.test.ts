import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { connectToCluster } from "../../functions/kube/connect.ts";
import { KUBERNETES_TIMEOUT_MS } from "../../functions/runtime/limits.ts";
import { shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { mustRun, temporaryFolder } from "../sandbox/processes.ts";
import { range } from "../sandbox/waiting.ts";

const folder = temporaryFolder();
const file = (name: string, text?: string) => {
  if (text !== undefined) writeFileSync(join(folder, name), text);
  return join(folder, name);
};
const subject = ["-subj", "/CN=api", "-addext", "subjectAltName=IP:127.0.0.1,IP:::1"];
await mustRun("openssl", [
  "req",
  "-x509",
  "-newkey",
  "rsa:2048",
  "-nodes",
  "-out",
  file("ca.crt"),
  "-keyout",
  file("key"),
  ...subject,
]);

let hanging = 0;
/** Answers with the headers that it got, and never answers /hang. */
async function serverOn(address: string) {
  const tls = { cert: readFileSync(file("ca.crt")), key: readFileSync(file("key")) };
  const server = createServer(tls, ({ url, headersDistinct }, response) =>
    url === "/hang" ? hanging++ : response.end(JSON.stringify(headersDistinct)),
  );
  after(() => shut(server));
  return ((await listen(server, address, 0)).address() as { port: number }).port;
}
const port = await serverOn("127.0.0.1");

function connectAs(user: object, { others = [], host = "127.0.0.1" } = {}) {
  const config = {
    clusters: [{ name: "c", cluster: { server: `https://${host}:${port}`, "certificate-authority": "ca.crt" } }],
    users: [{ name: "u", user }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  };
  const kubeconfig = [...others, file("config", JSON.stringify(config))].join(delimiter);
  return connectToCluster({ kubeconfig, serviceAccountDir: "/missing" });
}

const headersAs = async (...args: Parameters<typeof connectAs>) =>
  (await connectAs(...args)).get<Record<string, string[]>>("/");

test("an empty or missing file in KUBECONFIG is passed over", async () => {
  const others = [file("empty", ""), file("comment", "# nothing\n"), file("missing")];
  assert.deepEqual((await headersAs({ token: "t" }, { others })).authorization, ["Bearer t"]);
});

test("tokenFile and impersonation work, and what does not is named", async () => {
  file("relative-token", "from-file\n");
  const headers = await headersAs({ tokenFile: "relative-token", as: "jane", "as-groups": ["a", "b"] });
  assert.deepEqual(
    [headers.authorization, headers["impersonate-user"], headers["impersonate-group"]],
    [["Bearer from-file"], ["jane"], ["a", "b"]],
  );
  await assert.rejects(connectAs({ as: "jane", "as-user-extra": { a: ["b"] } }), /as-user-extra is not supported/);
});

test("an exec plugin runs once for many calls", async () => {
  const script = `echo run >> ${file("runs", "")}; echo '{"status":{"token":"from-plugin"}}'`;
  const kube = await connectAs({ exec: { command: "sh", args: ["-c", script] } });
  await Promise.all(range(7).map(() => kube.get("/")));
  assert.deepEqual((await kube.get<Record<string, string[]>>("/")).authorization, ["Bearer from-plugin"]);
  assert.equal(readFileSync(file("runs"), "utf8"), "run\n");
});

test("an in-cluster API server at an IPv6 address is trusted, and a certificate for another name is not", async (t) => {
  const v6Port = await serverOn("::1").catch(() => undefined);
  if (!v6Port) return t.skip("no IPv6 on loopback");
  file("token", "in-cluster");
  Object.assign(process.env, { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: String(v6Port) });
  const kube = await connectToCluster({ kubeconfig: undefined, serviceAccountDir: folder });
  assert.deepEqual((await kube.get<Record<string, string[]>>("/")).authorization, ["Bearer in-cluster"]);

  Object.assign(process.env, {
    KUBERNETES_SERVICE_HOST: "127.0.0.2",
    KUBERNETES_SERVICE_PORT: await serverOn("127.0.0.2"),
  });
  const misnamed = await connectToCluster({ kubeconfig: undefined, serviceAccountDir: folder });
  await assert.rejects(misnamed.get("/"), /does not match certificate/);
});

test("on a hung API server, 160 calls end at their deadline, whether queued or under way", async (t) => {
  const kube = await connectAs({ token: "t" });
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const errors = [];
  const calls = range(160).map(() => kube.get("/hang").catch((error) => errors.push(error.message)));
  while (hanging < 64) await new Promise(setImmediate);
  t.mock.timers.tick(KUBERNETES_TIMEOUT_MS);
  await new Promise(setImmediate);
  assert.deepEqual([errors.length, hanging], [160, 64]);
  assert.match(errors.at(-1), /no answer within 8 s/);
  await Promise.all(calls);
});

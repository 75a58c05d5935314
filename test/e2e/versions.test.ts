import assert from "node:assert/strict";
import { test } from "node:test";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { textOf } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";

const { sandbox, logs } = useSandbox();
const { version } = JSON.parse(textOf("package.json"));
const KEY = "app.kubernetes.io/version";

async function verdict() {
  const { checks } = JSON.parse((await sandbox.cli("doctor", "-o", "json")).stdout);
  const { result, detail } = checks.find(({ check }) => check === "versions");
  return `${result}: ${detail}`;
}
const agrees = async () =>
  assert.equal(
    await verdict(),
    `ok: This command is ${version}, the manifests are ${version}, and the function last ran as ${version}`,
  );

test("--version, the manifests' label, the function's first log line and doctor all show the package's version", async () => {
  assert.equal((await sandbox.cli("--version")).stdout, `${version}\n`);
  assert.equal((await sandbox.kube.get("Deployment", HOME, "caddy-router-proxy")).metadata.labels[KEY], version);
  assert.equal(logs()[0].version, version);
  await until(agrees);
});

test("a new version alone replaces no Caddy", async () => {
  const { spec } = await sandbox.kube.get("Deployment", HOME, "caddy-router-proxy");
  assert.doesNotMatch(JSON.stringify(spec), new RegExp(KEY));
});

test("doctor says when the manifests or the function have another version, or one that recorded none", async () => {
  await sandbox.relay.ping();
  await sandbox.quiet();
  await sandbox.activator.scaleToZero();
  const label = (value) =>
    sandbox.kube.patch("ConfigMap", HOME, "caddy-router", { metadata: { labels: { [KEY]: value } } });
  const record = (value) =>
    sandbox.kube.patch("Lease", HOME, "caddy-router", { metadata: { annotations: { [KEY]: value } } });
  await label("9.9.9");
  assert.match(await verdict(), /^warn: .*the manifests are 9.9.9.*upgrade steps/);
  await label(null);
  assert.match(await verdict(), /^warn: .*the manifests are older than 1.0.0/);
  await label(version);
  await record("9.9.9");
  assert.match(await verdict(), /^warn: .*the function last ran as 9.9.9/);
  await record(null);
  assert.match(await verdict(), /^warn: .*the function last ran as older than 1.0.0/);
  await sandbox.activator.wake();
  await until(agrees);
});

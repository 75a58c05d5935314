import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";

const { sandbox, visit, routed, echo } = useSandbox((sandbox) =>
  sandbox.install({ namespaces: ["team-b"], flags: ["--policy-namespace", "platform"], others: ["platform"] }),
);

const attach = (name: string, spec: object, namespace: string) => applyPolicy(sandbox, namespace, name, spec);

test("four levels merge field by field: the narrower wins, the older at one level, and the wider when enforced", async () => {
  await routed("team-b/levels", { ports: { ide: 8089, web: 3000 }, annotations: { ports: "3000" } });
  const marks = (level: string) => ({ requestHeaders: { set: { "X-Level": level } } });
  const levels = () =>
    Promise.all(["levels", "levels-3000"].map(async (host) => (await echo(host)).headers["x-level"]));
  const expectLevels = (...expected: string[]) => until(async () => assert.deepEqual(await levels(), expected));

  await attach("cluster", { ...marks("cluster"), responseHeaders: { set: { "X-Wide": "yes" } } }, "platform");
  await expectLevels("cluster", "cluster");
  await attach("namespace", marks("namespace"), "team-b");
  await expectLevels("namespace", "namespace");
  await attach("deployment", { targetRefs: [{ name: "levels" }], ...marks("deployment") }, "team-b");
  await attach("younger", { targetRefs: [{ name: "levels" }], ...marks("younger") }, "team-b");
  await expectLevels("deployment", "deployment");
  await attach(
    "port",
    { targetRefs: [{ group: "apps", kind: "Deployment", name: "levels", sectionName: "3000" }], ...marks("port") },
    "team-b",
  );
  await expectLevels("deployment", "port");
  assert.equal((await visit("levels-3000")).headers["x-wide"], "yes");

  const { stdout } = await sandbox.cli("status", "levels-3000.example.com");
  assert.match(stdout, /requestHeaders: .*"port".* from team-b\/port \(port level\)/);
  assert.match(stdout, /responseHeaders: .*X-Wide.* from platform\/cluster \(cluster level\)/);

  for (const [namespace, name] of [
    ["team-b", "deployment"],
    ["team-b", "namespace"],
    ["platform", "cluster"],
  ]) {
    await sandbox.kube.patch("RoutePolicy", namespace, name, { spec: { enforce: true } });
    await expectLevels(name, name);
  }
});

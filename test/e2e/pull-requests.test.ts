import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { namespace, policy, service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, as, deployLogin, SIGN_IN } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

const PULL_REQUESTS = ["pr-1", "pr-2", "pr-3"];
const membersOf = (name: string) => ["web", "api", "worker", "statefulset/db"].map((member) => `${name}/${member}`);
const FLAGS = ["--sleep", "--statefulsets", "--policy-namespace", "platform"];
const IDES = { ada: "ada", bob: "statefulset/bob" };

describe("a namespace for each pull request, beside private IDEs", needsActivityRecords, () => {
  const { sandbox, visit, serves, answers, hasStatus, unheard } = useSandbox(async (sandbox) => {
    await sandbox.install({ namespaces: ["*"], others: ["platform"], flags: FLAGS });
    await deployLogin(sandbox, "platform");
    const auth = { forward: { ...SIGN_IN, ownership: {} } };
    const selector = { matchExpressions: [{ key: "tier", operator: "In", values: ["ide"] }] };
    await applyPolicy(sandbox, "platform", "ides", { selector, auth, sleep: { after: "8h" } });
    const previews = {
      namespaceSelector: { matchLabels: { preview: "true" } },
      sleep: { after: "5s", together: true },
    };
    await applyPolicy(sandbox, "platform", "previews", previews);
    for (const [owner, key] of Object.entries(IDES))
      await sandbox.deploy(key, { labels: { tier: "ide" }, annotations: { owner } });
  });
  const { putToSleep, replicasOf, sleepOf } = sleepChecks(sandbox);

  async function installChart(name: string) {
    await sandbox.kube.create(namespace(name, { preview: "true" }));
    await sandbox.namespace(name);
    const [web, api, worker, db] = membersOf(name);
    await sandbox.deploy(web, { annotations: { paths: "/api=api" } });
    await sandbox.deploy(api, { annotations: { "paths-from": "web" } });
    await sandbox.deploy(worker, { annotations: { enabled: "false" } });
    await sandbox.deploy(db);
    await sandbox.kube.create(service("db", { clusterIP: "None" }, name));
  }

  test("a template for their namespaces gives each its own URL, and moves no IDE", async () => {
    for (const [owner, key] of Object.entries(IDES)) await serves(owner, key, as(owner));
    const template = "pr-*={name}-{namespace}.{domain}, {name}.{domain}";
    await sandbox.apply(["--namespaces", "*", ...FLAGS, "--host-template", template]);
    await until(() => sandbox.activator.logs.some((line) => line.includes("settings changed")));
    await Promise.all(PULL_REQUESTS.map(installChart));
    for (const name of PULL_REQUESTS) {
      await serves(`web-${name}`, `${name}/web`);
      await serves(`web-${name}`, `${name}/api`, { path: "/api" });
      await answers(`db-${name}`, 404);
    }
    for (const [owner, key] of Object.entries(IDES)) await hasStatus(key, { url: `${owner}.example.com` });
    await answers("bob", 403, as("ada"));
  });

  test("each sleeps whole while the IDEs stay awake, and answers its first POST with the function at zero", async () => {
    await putToSleep(...PULL_REQUESTS.flatMap(membersOf));
    for (const key of Object.values(IDES)) {
      const { sleepsAt, lastActivity } = await sleepOf(key);
      assert.equal(Math.round((Date.parse(sleepsAt) - Date.parse(lastActivity)) / 3_600_000), 8);
    }
    await sandbox.activator.scaleToZero();
    for (const [index, name] of PULL_REQUESTS.entries()) {
      const { headers } = await visit(`web-${name}`, { method: "POST", path: "/api/orders", body: "one" });
      assert.equal(headers["x-deployment"], `${name}/api`);
      assert.equal(sandbox.kubelet.podsOf(`${name}/db`)[0].ready, true);
      assert.deepEqual(
        await Promise.all(PULL_REQUESTS.flatMap(membersOf).map(replicasOf)),
        PULL_REQUESTS.flatMap((_, other) => Array(4).fill(Number(other <= index))),
      );
    }
  });

  test("a namespace's new label takes effect from its event, with the function at zero", async () => {
    const locked = { namespaceSelector: { matchLabels: { locked: "true" } }, allowCIDRs: ["192.0.2.0/24"] };
    await applyPolicy(sandbox, "platform", "locked", locked);
    await unheard(async () => {});
    await sandbox.kube.patch("Namespace", undefined, "pr-1", { metadata: { labels: { locked: "true" } } });
    await until(() => sandbox.activator.process.running());
    await sandbox.quiet();
    assert.deepEqual([(await visit("web-pr-1")).status, (await visit("web-pr-2")).status], [403, 200]);
  });

  test("the API server refuses a selector that is enforced, empty or beside targetRefs", async () => {
    const selector = { matchLabels: { a: "b" } };
    for (const [spec, cause] of [
      [{ selector, enforce: true }, /tenants write their own labels/],
      [{ selector, targetRefs: [{ name: "web" }] }, /neither targetRefs/],
      [{ selector: { matchlabels: { a: "b" } } }, /must have matchLabels/],
      [{ namespaceSelector: { matchExpressions: [{ key: "a", operator: "In" }] } }, /must have values/],
    ] as const)
      await assert.rejects(sandbox.kube.create(policy("wrong", spec, "platform")), cause);
  });
});

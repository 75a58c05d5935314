import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { until } from "../sandbox/waiting.ts";
import { cli, limitedUser } from "../support/cli.ts";
import { direct, ping } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";
import { applyPolicy } from "../support/login.ts";
import { needsActivityRecords, sleepChecks } from "../support/sleep.ts";

describe("a sleeper whose route is lost or in doubt", needsActivityRecords, () => {
  const NAMES = ["typo", "uncovered", "synced", "warm", "cold"];
  const sites = (port: number) =>
    `&(caddy-router) {\nrespond 404\n}\nhttp://*.example.com:${port} {\nroute {\ninvoke caddy-router\nrespond 404\n}\n}`;

  const { sandbox, visit, routed, statusOf, hasStatus, warnings, unheard } = useSandbox(async (sandbox) => {
    await sandbox.boot();
    sandbox.front = await sandbox.ownCaddy(sites);
    await sandbox.install({ flags: ["--sleep", "--no-stock-caddy", "--caddy-admin-url", sandbox.front.adminUrl] });
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    // This Caddy has no readiness probe, so only requests show that it records activity.
    for (const name of NAMES) await routed(name);
    await putToSleep(...NAMES);
  });
  const { replicasOf, hasReplicas, putToSleep } = sleepChecks(sandbox);

  const hasReason = (name: string, reason: string) =>
    until(async () => assert.equal((await statusOf(name)).reason, reason));

  /** A ping takes every step that is due. */
  async function sleepsOn(name: string) {
    await sandbox.activator.send(direct(ping()));
    const reasons = (await warnings(name)).map(({ reason }) => reason);
    assert.deepEqual([await replicasOf(name), reasons.includes("Woken")], [0, false]);
  }

  async function wakesOnRequest(name: string) {
    await hasStatus(name, { url: `${name}.example.com`, reason: "Sleeping" });
    await sleepsOn(name);
    await sandbox.quiet();
    assert.equal((await visit(name)).headers["x-deployment"], `default/${name}`);
  }

  test("it sleeps on with a mistyped port, and a request wakes it once that is mended", async () => {
    await sandbox.annotate("typo", { "default.port": "htpp" });
    await hasReason("typo", "InvalidPort");
    assert.equal((await visit("typo")).status, 404);
    await sleepsOn("typo");
    await sandbox.annotate("typo", { "default.port": null });
    await wakesOnRequest("typo");
  });

  test("it sleeps on while no site of Caddy's covers its host", async () => {
    const useTemplate = (HOST_TEMPLATE: string | null) =>
      sandbox.kube.patch("ConfigMap", "caddy-system", "caddy-router", { data: { HOST_TEMPLATE } });
    await useTemplate("{name}.{namespace}.{domain}");
    await hasReason("uncovered", "HostNotCovered");
    await sleepsOn("uncovered");
    await useTemplate(null);
    await wakesOnRequest("uncovered");
  });

  test("it sleeps on after a sync by someone who may not read the token", async () => {
    const resources = "deployments,deployments/scale,deployments/status,replicasets,pods,services,namespaces";
    const more = "configmaps,events,leases,routepolicies,routepolicies/status";
    const KUBECONFIG = await limitedUser(sandbox, `${resources},${more}`);
    await unheard(async () => {
      const { code, stdout, stderr } = await cli(["sync"], { KUBECONFIG });
      assert.equal(code, 0, stderr);
      assert.match(stdout, /k8s-default-synced/);
      assert.equal(await replicasOf("synced"), 0);
    });
    await sleepsOn("synced");
    await wakesOnRequest("synced");
  });

  for (const [name, which] of Object.entries({ warm: "a running function", cold: "a function at zero" })) {
    test(`while policies cannot be read, ${which} wakes it, and the request is served once they can`, async () => {
      await unheard(async () => {
        const kubernetes = await interceptKubernetes(sandbox);
        await sleepsOn(name);
        kubernetes.fault = ({ path }) => (path.includes("/routepolicies") ? { status: 500 } : undefined);
        await sleepsOn(name);
        if (name === "cold") await sandbox.activator.scaleToZero();

        const answer = visit(name, { method: "POST" });
        await hasReplicas(name, 1);
        await hasReason(name, "PolicyUnreadable");
        kubernetes.heal();
        assert.equal((await answer).headers["x-deployment"], `default/${name}`);
      });
    });
  }
});

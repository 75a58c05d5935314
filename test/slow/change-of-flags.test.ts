import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { parseAllDocuments } from "yaml";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";

const KINDS =
  "apiserversources,pingsources,triggers,brokers,services,pdb,deployments,networkpolicies,leases,configmaps,roles,rolebindings,clusterroles,clusterrolebindings,serviceaccounts,crds";
const LISTED = ["--namespaces", "default,team-a,team-b"];

const CHANGES = {
  "another Broker": [...LISTED, "--broker", "kafka"],
  "a list of namespaces to *": ["--namespaces", "*"],
  "TLS, with two replicas": [...LISTED, "--tls", "internal", "--caddy-replicas", "2"],
};

for (const [change, flags] of Object.entries(CHANGES)) {
  describe(`a change of flags: ${change}`, () => {
    const { sandbox, serves, routed } = useSandbox(async (sandbox) => {
      await sandbox.install({ namespaces: LISTED[1].split(",") });
      await sandbox.kube.create({ kind: "Broker", metadata: { namespace: HOME, name: "kafka" }, spec: {} });
      await routed("team-a/before");
    });
    const namesOf = (objects) =>
      objects.map(({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`).sort();
    const installed = async (kinds = KINDS) =>
      namesOf(
        JSON.parse(
          await sandbox.kubectl(["get", kinds, "-A", "-l", "app.kubernetes.io/part-of=caddy-router", "-o", "json"]),
        ).items,
      );
    const anyCertificate = { rejectUnauthorized: false };

    test("routes keep flowing, and prune leaves exactly what is rendered", async () => {
      await assert.rejects(sandbox.prune(flags), /Apply them first/);
      await sandbox.kubectl(["apply", "--server-side", "--force-conflicts", "-f", "-"], await sandbox.render(flags));
      const [old, current] = [sandbox.activator, await sandbox.deployFunction()];
      sandbox.relay.subscriber = (request) => current.send(request);
      await old.scaleToZero();
      await assert.rejects(sandbox.prune(LISTED), /Apply them first/);
      await sandbox.prune(flags);
      await sandbox.eventingReady();
      const rendered = parseAllDocuments(await sandbox.render(flags)).map((document) => document.toJS());
      assert.deepEqual(await installed(), namesOf(rendered));

      await serves("before", "team-a/before", anyCertificate);
      await sandbox.caddiesReady();
      await sandbox.quiet();
      await current.scaleToZero();
      await sandbox.deploy("team-b/after");
      await serves("after", "team-b/after", anyCertificate);
      await sandbox.quiet();
      await Promise.all([old.stop(), current.stop()]);
    });

    test("uninstalling as the docs say leaves nothing behind", async () => {
      const lines = blockIn("docs/deploying.md", "prune --all").split("\n");
      // The namespace's own deletion would hide leftovers, and takes long without a kubelet.
      await runLines(sandbox, lines.filter((line) => !/^func |delete namespace/.test(line)).join("\n"));
      await sandbox.kubectl(["delete", "crd", "routepolicies.gitspace.caddy"]);
      await until(async () => assert.deepEqual(await installed(), []));
      assert.doesNotMatch(
        JSON.stringify(await sandbox.kube.list("Deployment")),
        /"gitspace\.caddy\.route|gitspace\.caddy\/Managed/,
      );
      await sandbox.kube.get("Broker", HOME, "kafka");
    });
  });
}

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { deployment } from "../sandbox/objects.ts";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";

describe("others who write a sleeper's replicas", { ...needsActivityRecords, concurrency: true }, () => {
  const { sandbox, visit, serves, hasStatus, warnings } = useSandbox(async (sandbox) => {
    await sandbox.install({ flags: ["--sleep"] });
    await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s" } });
    keepPinging(sandbox, 1_000);
  });
  const { replicasOf, fallsAsleep, idleTimePasses } = sleepChecks(sandbox);

  /** It rejects on a conflict. */
  const apply = (manager: string, name: string, options = {}) =>
    sandbox.kubectl(
      ["apply", "--server-side", `--field-manager=${manager}`, "-f", "-"],
      JSON.stringify(deployment(name, options)),
    );
  const patch = (manager: string, path: string) =>
    sandbox.kube.patch("Deployment", "default", `${path}?fieldManager=${manager}`, { spec: { replicas: 1 } });
  const backOffs = async (name: string) => (await warnings(name)).filter(({ reason }) => reason === "SleepReverted");
  const isServed = async (name: string) => assert.equal((await visit(name)).headers["x-deployment"], `default/${name}`);

  /** Each is named after its field manager. */
  const WRITERS = {
    ci: (name: string) => apply("ci", name),
    keda: (name: string) => patch("keda", `${name}/scale`),
    portal: (name: string) => patch("portal", name),
  };

  async function undoSleep(name: string, write: (name: string) => Promise<unknown>) {
    await fallsAsleep(name);
    await write(name);
    await hasStatus(name, { url: `${name}.example.com` });
  }

  test("a deploy from CI meets no conflict, before or after a wake, and it sleeps again when idle", async () => {
    await apply("ci", "deployed");
    for (const version of ["2", "3"]) {
      await undoSleep("deployed", (name) => apply("ci", name, { podAnnotations: { version } }));
      await fallsAsleep("deployed");
      await isServed("deployed");
    }
    assert.deepEqual(await backOffs("deployed"), []);
  });

  for (const [name, write] of Object.entries(WRITERS)) {
    test(`${name} undoes two sleeps to no effect, and after the third the Deployment stays awake`, async () => {
      await (name === "ci" ? write(name) : sandbox.deploy(name));
      for (const _ of range(3)) await undoSleep(name, write);
      const { message } = await until(async () => (await backOffs(name))[0] ?? false);
      assert.match(message, new RegExp(`^${name} put the replicas back`));

      const pod = await sandbox.pod(name);
      await idleTimePasses();
      assert.deepEqual([(await visit(name)).headers["x-pod"], (await backOffs(name)).length], [pod.name, 1]);
      const { sleep } = JSON.parse((await sandbox.cli("status", name, "-o", "json")).stdout).deployments[0];
      assert.equal(sleep.state, "Reverted");
    });
  }

  test("a third write that comes over 15 minutes into the sleep is a deploy too", async () => {
    await apply("ci", "daily");
    for (const _ of range(2)) await undoSleep("daily", WRITERS.ci);
    await fallsAsleep("daily");
    const lastTransitionTime = new Date(Date.now() - 16 * 60_000).toISOString();
    const aged = JSON.stringify({ status: { conditions: [{ type: "gitspace.caddy/Sleeping", lastTransitionTime }] } });
    await sandbox.kubectl(["patch", "deployment/daily", "--subresource=status", "-p", aged]);
    await undoSleep("daily", WRITERS.ci);
    await fallsAsleep("daily");
    assert.deepEqual(await backOffs("daily"), []);
  });

  for (const [name, creator] of Object.entries({ synced: "Argo CD", adopted: "someone else" })) {
    test(`what ${creator} created still wakes after Argo CD has applied the zero that it found`, async () => {
      await (name === "synced" ? apply("argocd-controller", name) : sandbox.deploy(name));
      await fallsAsleep(name);
      for (const version of range(3)) {
        await apply("argocd-controller", name, {
          replicas: 0,
          labels: { version: `${version}` },
          annotations: { note: `${version}` },
        });
      }
      await sandbox.relay.ping();
      assert.equal(await replicasOf(name), 0);
      await isServed(name);
      await fallsAsleep(name);
      await serves(name);
    });
  }
});

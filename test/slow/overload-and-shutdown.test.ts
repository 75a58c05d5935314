import assert from "node:assert/strict";
import { once } from "node:events";
import { afterEach, test } from "node:test";
import { call } from "../sandbox/http.ts";
import { range, until } from "../sandbox/waiting.ts";
import { about, viaBroker } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";

let kubernetes;
const { sandbox, serves, answers, unheard } = useSandbox(async (sandbox) => {
  await sandbox.install({ namespaces: ["default", "team-a"] });
  kubernetes = await interceptKubernetes(sandbox);
});
afterEach(() => kubernetes.heal());

const statusFor = async (event) => (await sandbox.activator.send(viaBroker(event))).status;
const ready = (key: string) => sandbox.deploy(key).then(() => sandbox.pod(key));

/** Holds matching calls to Kubernetes until `release`. */
function hold(pattern: RegExp) {
  const gate = new EventTarget();
  const released = once(gate, "release");
  const reached = once(gate, "reached");
  kubernetes.fault = async ({ path }) => {
    if (!pattern.test(path)) return undefined;
    gate.dispatchEvent(new Event("reached"));
    await released;
  };
  return { reached, release: () => gate.dispatchEvent(new Event("release")) };
}

test("concurrent events merge into few writes; past 1,000 waiting they get 503", async () => {
  await unheard(async () => {
    const names = range(10).map((index) => `merged-${index}`);
    await Promise.all(names.map(ready));
    const { loads } = sandbox.caddy.rows;
    const { release } = hold(/caddy-system\/pods/);
    await sandbox.activator.wake();
    const post = (index: number) =>
      call(sandbox.activator.instanceUrl, { method: "POST", ...viaBroker(about(names[index % 10])) });
    const answers = range(1_020).map(post);
    const refusal = await Promise.race(answers);
    assert.deepEqual([refusal.status, refusal.text], [503, "1000 events are waiting already\n"]);
    release();
    const outcomes = (await Promise.all(answers)).map(({ status, text }) => `${status} ${text}`);
    assert.deepEqual(new Set(outcomes), new Set(["204 ", `503 ${refusal.text}`]));
    // Any of the 20 over the limit is taken as well if it arrives after the release.
    assert(outcomes.filter((outcome) => outcome === "204 ").length >= 1_000);
    assert(sandbox.caddy.rows.loads - loads <= 2, `${sandbox.caddy.rows.loads - loads} reloads`);
    for (const name of names) await serves(name);
  });
});

test("SIGTERM finishes the event in flight, and exits 0", async () => {
  await unheard(async () => {
    await ready("in-flight");
    const { reached, release } = hold(/default\/deployments/);
    const answer = statusFor(about("in-flight"));
    await reached;
    const exit = sandbox.activator.scaleToZero();
    await until(() =>
      call(sandbox.activator.instanceUrl).then(
        () => false,
        () => true,
      ),
    );
    release();
    assert.deepEqual([await answer, await exit], [204, 0]);
    await serves("in-flight");
  });
});

test("what a killed instance left undone is done by the next, on an event about anything", async () => {
  await unheard(async () => {
    const pod = await ready("abandoned");
    await statusFor(about("abandoned"));
    await serves("abandoned");
    await sandbox.activator.scaleToZero("SIGKILL");
    await pod.setReady(false);
    await statusFor(about("team-a/steady"));
    await answers("abandoned", 404);
  });
});

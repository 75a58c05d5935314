import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseAllDocuments } from "yaml";
import { temporaryFolder } from "../sandbox/processes.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { RECIPE, USERS } from "../sandbox/sign-in-recipe.ts";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { cookieOf, followWalkthrough, linesWith } from "../support/walkthrough.ts";

const OBJECTS = readdirSync(RECIPE).flatMap((file) =>
  parseAllDocuments(readFileSync(join(RECIPE, file), "utf8")).map((document) => document.toJS()),
);
const POLICY = OBJECTS.find(({ metadata }) => metadata.name === "owners");
const INSTALL = "caddy-router manifests -f settings.yaml | kubectl apply -f -";
const SETTINGS = [blockIn("README.md", "func deploy"), linesWith("TLS_SECRET")].join("").match(/^[A-Z_]+(?=: )/gm);

/** Every answer that shows that a request was not admitted. A waiting page, or a 502 from the Pod's port, is none of them. */
const REFUSAL =
  /^(401 |403 (This workspace is not yours|\s*<!DOCTYPE html>)|404 Nothing is running|500 Internal Server Error|502 The sign-in service|503 This (host is closed|host cannot be looked up|workspace is closed, since nothing checks|workspace has no owner))/;

const pathsIn = (value: object): string[][] =>
  Object.entries(value).flatMap(([name, inner]) => [
    [name],
    ...(typeof inner === "object" && !Array.isArray(inner) ? pathsIn(inner).map((path) => [name, ...path]) : []),
  ]);

describe("the walk-through's workspace stays private with any one thing broken", () => {
  const cwd = temporaryFolder();
  const cookies = { owner: "", stranger: "" };
  const [admitted, counts] = [[] as string[], { anonymous: 0, outsider: 0 }];
  const done = new AbortController();
  after(() => done.abort());
  const { sandbox, synced } = useSandbox(async (sandbox) => {
    await followWalkthrough(await sandbox.boot(), cwd);
    await isPrivateAgain();
    void keepAsking();
  });
  const run = (lines: string) => runLines(sandbox, lines, cwd);

  const ask = (caddy, host: string, cookie: string) =>
    caddy.requestOnce(`${host}.example.com`, {
      path: "/healthz",
      headers: { cookie },
      rejectUnauthorized: false,
      timeout: 15_000,
    });

  /** Both visitors ask every Caddy for both ports. One that is being replaced may refuse the connection. */
  async function askAll() {
    const visitors = Object.entries({ anonymous: "", outsider: cookies.stranger });
    const asks = sandbox.kubelet.caddies.flatMap((caddy) =>
      ["vscode", "vscode-3000"].flatMap((host) =>
        visitors.map(async ([who, cookie]) => {
          const answer = await ask(caddy, host, cookie).catch(() => undefined);
          if (answer) counts[who]++;
          const text = `${answer?.status} ${answer?.text}`;
          if (answer && !REFUSAL.test(text)) admitted.push(`${who} at ${host}: ${text.slice(0, 200)}`);
        }),
      ),
    );
    await Promise.all(asks);
  }

  async function keepAsking() {
    const end = AbortSignal.any([done.signal, AbortSignal.timeout(30 * 60_000)]);
    for (; !end.aborted; await sleep(50)) await askAll();
  }

  /** The owner reaches code-server, and the outsider is signed in. Without that, a test would show nothing. */
  async function isPrivateAgain() {
    await sandbox.caddiesReady();
    for (const [who, expected] of [
      ["owner", /lastHeartbeat/],
      ["stranger", /not yours/],
    ] as const) {
      await until(
        async () => {
          const { status, text } = await ask(sandbox.caddy, "vscode", cookies[who]);
          if (status === 401) cookies[who] = await cookieOf(sandbox, USERS[who]);
          assert.match(text, expected);
        },
        { everyMs: 200, timeoutMs: 90_000 },
      );
    }
  }

  /** Waits until the change has reached every Caddy. */
  async function settle() {
    await sandbox.eventingReady();
    await until(async () => {
      const { metadata, spec, status } = await sandbox.kube.get("Deployment", HOME, "caddy-router-proxy");
      const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
      return status.observedGeneration === metadata.generation && counts.every((count) => count === spec.replicas);
    });
    await sandbox.relay.ping();
    await synced();
  }

  /** `expected` is what an anonymous visitor gets while it is broken. */
  async function holdsWhile(breakIt: () => Promise<unknown>, mend: () => Promise<unknown>, expected?: number) {
    const before = { ...counts };
    try {
      await breakIt();
      await settle();
      await askAll();
      if (expected) assert.equal((await until(() => ask(sandbox.caddy, "vscode", ""))).status, expected);
    } finally {
      await mend();
      await settle();
      await isPrivateAgain();
    }
    assert.deepEqual(admitted.splice(0), []);
    assert(counts.anonymous > before.anonymous && counts.outsider > before.outsider);
  }

  const applyRecipe = () => until(() => sandbox.kubectl(["apply", "-f", RECIPE]));
  const install = () => run(INSTALL);

  for (const { kind, metadata } of OBJECTS) {
    test(`${kind} ${metadata.name} is deleted`, () => {
      const object = ["-n", metadata.namespace, `${kind}/${metadata.name}`];
      const remove = async () => {
        // The sandbox has no controller that would release a claim.
        await sandbox.kubectl(["patch", ...object, "--type=merge", "-p", '{"metadata": {"finalizers": null}}']);
        // Only a Deployment has dependents to wait for. The garbage collector may not know of a new CRD for 30 s.
        await sandbox.kubectl(["delete", ...object, ...(kind === "Deployment" ? ["--cascade=foreground"] : [])]);
      };
      return holdsWhile(remove, applyRecipe, metadata.name === "owners" ? 503 : undefined);
    });
  }

  test("the CRD is deleted", () =>
    holdsWhile(
      () => sandbox.kubectl(["delete", "crd", "routepolicies.gitspace.caddy"]),
      () => install().then(applyRecipe),
      503,
    ));

  for (const setting of SETTINGS) {
    const without = () => run(`grep -v ^${setting}: settings.yaml > less.yaml\n${INSTALL.replace("settings", "less")}`);
    const failsDoctor = async () => {
      await without();
      await until(async () => assert.match((await sandbox.cli("doctor")).stdout, /owners +fail .*POLICY_NAMESPACE/));
    };
    test(`settings.yaml loses ${setting}`, () => {
      if (setting === "POLICY_NAMESPACE") return holdsWhile(failsDoctor, install, 503);
      return holdsWhile(
        setting === "TLS_SECRET" ? without : () => assert.rejects(without(), /is required/),
        install,
        401,
      );
    });
  }

  const putPolicy = (spec: object, ...flags: string[]) =>
    sandbox.kubectl(["apply", ...flags, "-f", "-"], JSON.stringify({ ...POLICY, spec }));
  /** Kubernetes refuses a policy without one of these, and keeps the old one. */
  const REQUIRED = ["auth.forward", "auth.forward.service", "auth.forward.port"];
  const CLOSING = ["auth", "auth.forward.ownership"];

  for (const [name, targetRefs] of Object.entries({
    "without targetRefs": undefined,
    "with a ref to its name": [{ name: "vscode" }],
    "with a ref to its name and namespace": [{ namespace: "default", name: "vscode" }],
  })) {
    const whole = { ...POLICY.spec, ...(targetRefs && { targetRefs }) };
    const mend = () => putPolicy(whole);
    for (const path of pathsIn(whole)) {
      const [field, spec] = [path.join("."), structuredClone(whole)];
      delete path.slice(0, -1).reduce((object, step) => object[step], spec)[path.at(-1)];
      const drop = () => (REQUIRED.includes(field) ? assert.rejects(putPolicy(spec), /invalid/) : putPolicy(spec));
      test(`${name}, the policy loses ${field}`, () =>
        holdsWhile(() => mend().then(drop), mend, CLOSING.includes(field) ? 503 : undefined));
    }

    test(`${name}, ownership has no braces, or auth has a capital`, async () => {
      const { auth, ...rest } = whole;
      await holdsWhile(
        () => putPolicy({ ...rest, auth: { forward: { ...auth.forward, ownership: null } } }),
        mend,
        503,
      );
      await holdsWhile(() => putPolicy({ ...rest, Auth: auth }, "--validate=warn"), mend, 503);
    });
  }
});

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { service } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { issueSecret } from "../support/certificates.ts";
import { cli, limitedUser } from "../support/cli.ts";
import { runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";
import { applyPolicy, deployLogin, SIGN_IN } from "../support/login.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

let trusting;
const { sandbox, serves, answers, hasStatus, warnings } = useSandbox(async (sandbox) => {
  await sandbox.boot();
  trusting = await issueSecret(sandbox, "wildcard", "*.example.com");
  await sandbox.install({ flags: ["--tls-secret", "wildcard", "--allowed-domains", "default=example.org"] });
});

async function deploy(name: string, options = {}, reason = undefined) {
  await sandbox.deploy(name, options);
  await hasStatus(name, reason ? { reason } : { url: `${name}.example.com` });
}

/** The exit code, the step at which the way ends, and the last two lines, which say why and what to change. */
async function diagnose(name: string, ...flags: string[]) {
  const { code, stdout } = await sandbox.cli("status", name, ...flags);
  const steps = [...stdout.matchAll(/^([a-z-]+) +(ok|warn|fail|not checked) /gm)].map(
    ([, step, result]) => `${step} ${result}`,
  );
  const [, why, change] = /Why: +(.*)\nChange: +(.*)\n$/.exec(stdout) ?? [];
  return { code, steps, last: steps.at(-1), why, change, stdout };
}

describe("status NAME", { concurrency: 3 }, () => {
  test("a workspace that works passes every step", async () => {
    await deploy("fine");
    const { code, steps, change } = await diagnose("fine");
    const all = ["selected", "pod", "port", "policy", "auth-service", "caddy", "certificate", "connection"];
    assert.deepEqual([code, steps, change], [0, all.map((step) => `${step} ok`), undefined]);
  });

  test("code-server's chart, which listens on 8080, gets the declared ports and a command that cures it", async () => {
    await deploy("chart", { ports: { http: 8080 } });
    await answers("chart", 502, trusting);
    const { code, last, why, change } = await diagnose("chart");
    assert.deepEqual([code, last], [1, "port fail"]);
    assert.match(why, /goes to port 8089, but the Pod declares 8080 \(http\)/);
    await runLines(sandbox, change);
    await serves("chart", "chart", trusting);
  });

  test("an app on 127.0.0.1 is found by the connection, and so is a Service that targets the wrong port", async () => {
    await deploy("shy", {
      ports: { http: 8080 },
      podAnnotations: { "sandbox/listen": "false" },
      annotations: { "default.port": "http" },
    });
    const { code, last, why, change } = await diagnose("shy");
    assert.deepEqual([code, last], [1, "connection fail"], why);
    assert.match(`${why} ${change}`, /listens on 127.0.0.1 only.*listen on 0.0.0.0:8080/);

    await sandbox.kube.create(service("astray"));
    await deploy("astray", { ports: { http: 8080 }, annotations: { mode: "service" } });
    assert.match((await diagnose("astray")).change, /Set targetPort of Service astray to 8080/);
  });

  for (const [waitingReason, why, change] of [
    ["CrashLoopBackOff", /exited with code 1 \(Error\)/, /logs pod\/.* --previous/],
    ["OOMKilled", /exited with code 137 \(OOMKilled\)/, /Raise its memory limit/],
    ["NotReady", /still fails its readiness probe/, /describe pod/],
    ["ImagePullBackOff", /failed to pull/, /describe pod/],
    ["CreateContainerConfigError", /secret "git" not found/, /describe pod/],
    ["Unschedulable", /Insufficient memory/, /describe pod/],
  ] as const) {
    test(`${waitingReason} is named, with what Kubernetes says`, async () => {
      await deploy(waitingReason.toLowerCase(), { podAnnotations: stuckIn(waitingReason) }, "NoReadyPod");
      const found = await diagnose(waitingReason.toLowerCase());
      assert.deepEqual([found.code, found.last, found.why.split(":")[0]], [1, "pod fail", waitingReason]);
      assert.match(found.why, why);
      assert.match(found.change, change);
      assert.doesNotMatch(found.stdout, /Wait for the Pod/);
    });
  }

  test("a Pod that Kubernetes refuses to create is named too", async () => {
    await sandbox.deploy("refused", { replicas: 0 });
    await sandbox.kube.patch("Deployment", "default", "refused", {
      spec: { replicas: 1, template: { spec: { serviceAccountName: "none" } } },
    });
    await until(async () =>
      assert.match((await diagnose("refused")).why, /FailedCreate.*serviceaccount "none" not found/),
    );
  });

  test("a wrong port is found also while there is no Pod to ask", async () => {
    await applyPolicy(sandbox, "default", "waiting", { targetRefs: [{ name: "podless" }], startingPage: true });
    await deploy("podless", { ports: { http: 8081 }, held: true }, "NoReadyPod");
    assert.match((await sandbox.cli("status")).stdout, /warning: default\/podless: .*the Pod declares 8081/);
  });

  test("a host that no certificate covers gets a warning", async () => {
    await deploy("custom", { annotations: { hosts: "ide.example.org" } });
    const { code, steps, why, change } = await diagnose("ide.example.org");
    assert.deepEqual([code, steps.at(-2)], [0, "certificate warn"]);
    assert.match(`${why} ${change}`, /No certificate covers ide.example.org.*TLS_SECRET/);
  });

  test("a misspelt or misplaced annotation gets an Event and a warning, with the right place and spelling", async () => {
    await sandbox.deploy("typo", {
      annotations: { enable: "false", port: "80" },
      podAnnotations: { "gitspace.caddy.owner": "dev" },
      held: true,
    });
    // The misplaced owner also closes the host, which gets an Event of its own.
    const events = await until(async () => {
      const all = await warnings("typo");
      return all.length === 4 && all;
    });
    const meant = events.map(
      ({ reason, message }) =>
        /^"(\S+)" in (\S+) .* mean (\S+) in the workload's own/.exec(message)?.slice(1).join(" ") ?? reason,
    );
    assert.deepEqual(meant.sort(), [
      "OwnerNotChecked",
      "gitspace.caddy.enable metadata.annotations gitspace.caddy.enabled",
      "gitspace.caddy.owner spec.template.metadata.annotations gitspace.caddy.owner",
      "gitspace.caddy.port metadata.annotations gitspace.caddy.default.port",
    ]);
    assert.match((await diagnose("typo")).stdout, /Why: +UnknownAnnotation: "gitspace.caddy.enable"/);
  });
});

// By itself, since its policy takes the login cookie out of every other route too.
test("a dead auth service is the cause, and so is one whose Service has the wrong port", async () => {
  await deployLogin(sandbox, "default");
  await applyPolicy(sandbox, "default", "login", { targetRefs: [{ name: "private" }], auth: { forward: SIGN_IN } });
  await deploy("private");
  await sandbox.kube.patch("Service", "default", "login", { spec: { ports: [{ port: 4180, targetPort: 4181 }] } });
  assert.match((await diagnose("private")).why, /leads to port 4181 of Pod login-.*nothing listens/);
  await sandbox.scale("login", 0);
  await answers("login", 404, trusting);
  const { code, last, why } = await diagnose("private");
  assert.deepEqual([code, last], [1, "auth-service fail"]);
  assert.match(why, /auth Service default\/login has no Ready Pod/);
});

test("from outside the cluster, what cannot be reached is not checked, and never fine", async () => {
  await deploy("outside", { ports: { http: 8080 } });
  const { steps, change } = await diagnose("outside", "--caddy-admin-port", "2021");
  assert.deepEqual(
    steps.filter((step) => !step.endsWith(" ok")),
    ["port warn", "caddy not checked", "connection not checked"],
  );
  assert.match(change, /default.port=8080/);
});

test("someone with rights in one namespace gets what its own objects show, and is told what was not checked", async () => {
  const env = { KUBECONFIG: await limitedUser(sandbox, "deployments,pods,events") };
  const list = await cli(["status"], env);
  assert.equal(list.code, 0, list.stderr);
  assert.match(list.stdout, /default +fine +fine.example.com +Routed.*may not read the installation/s);
  const fine = await cli(["status", "fine.example.com", "--base-domain", "wrong.example.org"], env);
  assert.equal(fine.code, 0, fine.stderr);
  assert.match(fine.stdout, /route +ok +Its status has the host fine.example.com.*installation +not checked/s);
  const crashing = await cli(["status", "oomkilled"], env);
  assert.equal(crashing.code, 1);
  assert.match(crashing.stdout, /pod +fail +OOMKilled.*Raise its memory limit/s);
  assert.match((await cli(["status", "typo"], env)).stdout, /events +warn .*gitspace.caddy/);
});

test("the list warns of what its table cannot show, and prints nothing on standard error", async () => {
  const { stdout, stderr, code } = await sandbox.cli("status");
  assert.deepEqual([code, stderr], [0, ""]);
  for (const warning of [
    /warning: default\/\w+.*: The route goes to port 8089, but the Pod declares 8080/,
    /warning: default\/crashloopbackoff: .*CrashLoopBackOff/,
    /warning: default\/private: The auth Service default\/login has no Ready Pod/,
    /warning: default\/custom: No certificate covers/,
    /warning: default\/typo: "gitspace.caddy.enable"/,
  ]) {
    assert.match(stdout, warning);
  }
});

test("when every Deployment is outside LABEL_SELECTOR, the list says so", async () => {
  const { stdout } = await sandbox.cli("status", "--label-selector", "routed=yes");
  assert.match(stdout, /No workload is selected: \d+ found, all outside LABEL_SELECTOR \(routed=yes\)/);
});

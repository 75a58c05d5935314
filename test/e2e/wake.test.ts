import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy, interceptKubernetes } from "../support/fault-proxy.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";
import { keepPinging, needsActivityRecords, sleepChecks } from "../support/sleep.ts";
import { stuckIn } from "../support/waiting-reasons.ts";

describe("waking", needsActivityRecords, () => {
  const NAMES = ["post", "page", "socket", "guarded", "slow", "brief", "other", "retried", "restart", "last"];
  let calls: Awaited<ReturnType<typeof faultProxy>>;
  const seen = [];

  const { sandbox, synced, visit, serves, answers, hasStatus, openSocket, metric, unheard } = useSandbox(
    async (sandbox) => {
      await sandbox.boot();
      calls = await faultProxy(sandbox, sandbox.functionUrl);
      const flags = ["--sleep", "--policy-namespace", "platform", "--function-url", calls.url];
      await sandbox.install({ namespaces: ["default", "platform"], flags });
      await requireOwners(sandbox, { allowPreflight: true }, { allowCIDRs: ["127.0.0.1"] });
      await applyPolicy(sandbox, "default", "sleep", { sleep: { after: "5s", holdFor: "4m" }, maxRequestBody: "4Mi" });
      await applyPolicy(sandbox, "default", "brief", {
        targetRefs: [{ name: "brief" }],
        sleep: { after: "5s", holdFor: "1s" },
      });
      for (const name of NAMES) await sandbox.deploy(name, { annotations: { owner: "dev" } });
      const pings = keepPinging(sandbox);
      await Promise.all(NAMES.map(fallsAsleep));
      await pings.stop();
      for (const name of ["slow", "brief"]) await sandbox.rollOut(name, { "sandbox/ready": "false" });
      await sandbox.quiet();
      sandbox.kubelet.on("request", (request) => seen.push(request));
    },
  );
  const { replicasOf, hasReplicas, fallsAsleep } = sleepChecks(sandbox);

  const DEV = as("dev");
  const wakeCalls = () => calls.seen.filter(({ path }) => path.startsWith("/wake"));
  const timesSeen = (url: string) =>
    seen.filter((request) => request.url === url && request.port === 8089 && request.deployment !== "platform/login")
      .length;
  const held = (count: number) => until(async () => assert.equal(await metric("held_requests"), count));
  const send = (name: string, options = {}) => visit(name, { ...DEV, ...options });

  test("a scanner, a stranger, a wrong address and a preflight wake nothing", async () => {
    const preflight = { origin: "https://a.example.org", "access-control-request-method": "PUT" };
    const statuses = [];
    for (const options of [
      {},
      as("eve"),
      { ...DEV, localAddress: `${sandbox.block.prefix}.0.9` },
      { method: "OPTIONS", headers: preflight },
    ]) {
      statuses.push((await visit("guarded", options)).status);
    }
    assert.deepEqual([statuses, wakeCalls().length, await replicasOf("guarded")], [[401, 403, 403, 503], 0, 0]);
  });

  test("with the function at zero, a POST is held and answered once, and the wake call has nothing of the visitor's", async () => {
    await sandbox.activator.scaleToZero();
    const headers = { ...DEV.headers, authorization: "Bearer mine", "x-wake-upstream": "127.0.0.1:1" };
    const answer = await visit("post", { method: "POST", path: "/echo?secret=1", headers, body: "x".repeat(3e6) });
    assert.deepEqual([JSON.parse(answer.text).bytes, timesSeen("/echo?secret=1")], [3e6, 1]);

    const [{ method, path, headers: sent }] = wakeCalls();
    assert.deepEqual([method, path.replace(/\?[\da-f-]{36}$/, ""), sent["x-wake-upstream"]], ["GET", "/wake", ""]);
    const others = Object.keys(sent).filter((name) => !name.startsWith("x-wake-"));
    assert.deepEqual(others.sort(), ["accept-encoding", "connection", "user-agent"]);
    assert(!JSON.stringify((await sandbox.caddy.admin("GET", "/id/caddy-router")).json).includes(sandbox.token));
    await hasStatus("post", { url: "post.example.com" });
    assert.equal(await metric("wakes_total"), 1);
  });

  test("after a request, it is due to sleep no sooner than `after`, and no more than 3 s later", async () => {
    await sandbox.quiet();
    const sentAt = Date.now();
    await serves("post", "post", DEV);
    const answeredAt = Date.now();
    const { sleep } = JSON.parse((await sandbox.cli("status", "post", "-o", "json")).stdout).deployments[0];
    assert(
      Date.parse(sleep.sleepsAt) >= sentAt + 5_000 && Date.parse(sleep.sleepsAt) <= answeredAt + 8_000,
      sleep.detail,
    );
  });

  test("the wake call needs its token, and one workspace's token wakes no other", async () => {
    const token = String(wakeCalls()[0].headers["x-wake-token"]);
    for (const forged of ["", "k8s-default-other", "k8s-default-other ", token.replace("post", "other"), "é"]) {
      const { status } = await sandbox.activator.send({
        method: "GET",
        path: "/wake",
        headers: { "x-wake-token": forged },
      });
      assert.equal(status, 403, forged);
    }
    assert.equal(await replicasOf("other"), 0);
  });

  test("a browser gets a waiting page that turns into the app, and a WebSocket is held", async () => {
    await sandbox.quiet();
    const browser = as("dev", undefined, { accept: "text/html", "sec-fetch-mode": "navigate" });
    const { status, headers, text } = await visit("page", browser);
    assert.deepEqual([status, headers["retry-after"]], [503, "2"]);
    assert.match(text, /waking up.*location\.reload/s);
    await serves("page", "page", browser);

    await sandbox.quiet();
    const socket = await openSocket("socket", DEV.headers);
    assert.equal(await socket.say("ls"), "ls");
    socket.close();
  });

  test("past holdFor, and when the function is out of reach, a request gets 503 with Retry-After", async () => {
    await sandbox.quiet();
    calls.fault = () => "reset";
    const unheld = await send("brief");
    assert.equal(await replicasOf("brief"), 0);
    calls.heal();
    const late = await send("brief");
    for (const { status, headers } of [late, unheld]) assert.deepEqual([status, headers["retry-after"]], [503, "2"]);
    assert.equal(await replicasOf("brief"), 1);
  });

  test("a workspace holds 256 requests and no more, events go on meanwhile, and each is answered once", async () => {
    const first = send("slow", { method: "POST", path: "/held" });
    await hasStatus("slow", { url: "slow.example.com", reason: "NoReadyPod" });
    await sandbox.quiet();
    const rest = range(255).map(() => send("slow", { method: "POST", path: "/held", body: "x" }));
    await held(256);
    assert.equal((await send("slow")).status, 503);
    await sandbox.deploy("meanwhile", { annotations: { owner: "dev" } });
    await serves("meanwhile", "meanwhile", DEV);

    await (await sandbox.pod("slow")).setReady(true);
    const statuses = (await Promise.all([first, ...rest])).map(({ status }) => status);
    assert.deepEqual([[...new Set(statuses)], timesSeen("/held")], [[200], 256]);
    await held(0);
  });

  test("a request that is held while the owner changes does not reach the Pod", async () => {
    const pod = await sandbox.pod("slow");
    await pod.setReady(false);
    await hasStatus("slow", { url: "slow.example.com", reason: "NoReadyPod" });
    const answer = send("slow", { path: "/former-owner" });
    await held(1);
    await sandbox.annotate("slow", { owner: "qa" });
    await synced();
    await answers("slow", 403, as("dev", undefined, { accept: "text/html" }));
    await pod.setReady(true);
    assert.deepEqual([(await answer).status, timesSeen("/former-owner")], [503, 0]);
  });

  test("a POST to a Pod that has been replaced unnoticed is held too, and keeps its body", async () => {
    const old = await sandbox.pod("post");
    await unheard(async () => {
      const stopped = new Promise((resolve) =>
        sandbox.kubelet.on("stopped", ({ address }) => address === old.address && resolve(true)),
      );
      await old.delete();
      await stopped;
      const { pod, bytes } = JSON.parse(
        (await send("post", { method: "POST", path: "/echo?again", body: "x".repeat(1e6) })).text,
      );
      assert.deepEqual([pod, bytes, timesSeen("/echo?again")], [(await sandbox.pod("post", old)).name, 1e6, 1]);
    });
  });

  test("other errors stay what they were: 413 for a large body, and 502 from a Ready Pod that does not listen", async () => {
    await answers("post", 413, { ...DEV, method: "POST", body: "x".repeat(5e6) });
    await sandbox.annotate("page", { "default.port": "9" });
    await until(async () =>
      /This port does not answer yet/.test((await send("page", as("dev", undefined, { accept: "text/html" }))).text),
    );
    await sandbox.rollOut("brief", { "sandbox/ready": "true", "sandbox/listen": "false" });
    await answers("brief", 502, DEV);
  });

  test("a form is held for a Pod that starts, and gets the page as soon as that Pod crashes", async () => {
    await sandbox.deploy("form", { annotations: { owner: "dev" }, held: true });
    await hasStatus("form", { reason: "NoReadyPod" });
    const answer = send("form", { method: "POST", body: "a=b", ...as("dev", undefined, { accept: "text/html" }) });
    await held(1);
    await sandbox.rollOut("form", stuckIn("CrashLoopBackOff"));
    // The request would time out before the four minutes of `holdFor`.
    assert.match((await answer).text, /cannot start.*has not arrived.*keeps exiting.*Try again/s);
  });

  test("a Caddy that cannot dial a record still serves", async () => {
    await unheard(async () => {
      const { json } = await sandbox.caddy.admin("GET", "/id/caddy-router");
      const broken = JSON.stringify(json).replaceAll("{caddy_router_port}\\\\{", "no_port\\\\{");
      assert.notEqual(broken, JSON.stringify(json));
      await sandbox.caddy.admin("PATCH", "/id/caddy-router", JSON.parse(broken));
      await serves("post", "post", DEV);
    });
  });

  test("a scale-up that fails is tried again while the request is held", async () => {
    const kubernetes = await interceptKubernetes(sandbox);
    await sandbox.quiet();
    kubernetes.fault = ({ path }) => {
      if (!path.includes("/retried/scale")) return undefined;
      kubernetes.heal();
      return { status: 403 };
    };
    assert.equal((await send("retried", { method: "POST" })).headers["x-deployment"], "default/retried");
  });

  test("it still wakes after the function and Caddy have restarted", async () => {
    await unheard(async () => {
      await sandbox.caddy.stop();
      await sandbox.caddy.start();
      await serves("restart", "restart", DEV);
    });
  });

  test("cleanup strands nothing at zero", async () => {
    await unheard(async () => {
      await sandbox.scale("post", 0);
      calls.fault = () => "reset";
      const { woken } = JSON.parse((await sandbox.cli("cleanup", "-o", "json")).stdout);
      assert.deepEqual(woken, ["default/guarded", "default/last", "default/other"]);
      await hasReplicas("last", 1);
      assert.doesNotMatch(
        JSON.stringify((await sandbox.kube.list("Deployment")).map(({ status }) => status)),
        /gitspace/,
      );
    });
  });
});

// No test waits for a real deadline. Instead, one resync is made by a clock that is some minutes behind.
import assert from "node:assert/strict";
import { afterEach, describe, test } from "node:test";
import { service } from "../sandbox/objects.ts";
import { run } from "../sandbox/processes.ts";
import { CLI, HOME } from "../sandbox/sandbox.ts";
import { range, until } from "../sandbox/waiting.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";
import { needsTable } from "../support/host-table.ts";
import { applyPolicy, as, requireOwners } from "../support/login.ts";

const OWNER = as("dev");
const PROBE = "ready.caddy-router.invalid";
/** With a ping every five minutes, one was due 9 to 14 minutes ago, or 16 to 21. */
const [OVERDUE, PAST_DEADLINE] = [14, 21];
const behindBy = (minutes: number) =>
  `--import=data:text/javascript,${encodeURIComponent(`const{now}=Date;Date.now=()=>now()-${minutes * 60_000}`)}`;

describe("a host table whose function has stopped working", needsTable, () => {
  let [kubernetes, command] = [];
  const FLAGS = ["--policy-namespace", "platform", "--caddy-replicas", "2"];
  const { sandbox, visit, serves, hasStatus, openSocket } = useSandbox(async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "platform", "team-a"], flags: FLAGS });
    await requireOwners(sandbox, { ownership: { allowPublic: true } });
    const open = { targetRefs: [{ namespace: "default", name: "open" }], auth: { none: {} } };
    await applyPolicy(sandbox, "platform", "open", open);
    await sandbox.kube.create(service("via"));
    const deployments = {
      ide: {
        owner: "dev",
        ports: "3000, 8000",
        share: "3000=public, 8000=public until 2999-01-31",
        "paths-from": "open",
      },
      "team-a/other": { owner: "dev" },
      via: { owner: "dev", mode: "service" },
      open: { paths: "/ide=ide" },
    };
    for (const [key, annotations] of Object.entries(deployments)) {
      await sandbox.deploy(key, { annotations, ports: { main: 8089, web: 3000 } });
      await hasStatus(key, { url: `${key.split("/").at(-1)}.example.com` });
    }
    kubernetes = await interceptKubernetes(sandbox);
    ({ command } = sandbox.activator);
  });

  async function breakFunction() {
    await sandbox.quiet();
    sandbox.activator.command = { ...command, args: ["-e", "process.exit(1)"] };
    await sandbox.activator.scaleToZero();
  }
  const mendFunction = () => Object.assign(sandbox.activator, { command });
  const isServed = (host: string, key = host) =>
    Promise.all(sandbox.kubelet.caddies.map((caddy) => serves(host, key, { ...OWNER, caddy })));
  afterEach(async () => {
    kubernetes.heal();
    mendFunction();
    await until(async () => (await sandbox.relay.ping()).at(-1) === 204);
  });

  /** Leaves every table as a resync did so many minutes ago, with the function broken ever since. */
  async function lastResyncWas(minutes: number, ...flags: string[]) {
    await breakFunction();
    const args = [behindBy(minutes), CLI, "sync", "--ping-schedule", "*/5 * * * *", ...flags];
    const { code, stderr } = await run(process.execPath, args, { env: { KUBECONFIG: sandbox.plane.kubeconfig } });
    assert.equal(code, 0, stderr);
  }
  const statusesAt = (...hosts: string[]) => Promise.all(hosts.map(async (host) => (await visit(host, OWNER)).status));
  const dueOn = async (caddy) =>
    JSON.parse((await caddy.table.admin("GET", "/id/caddy-router:memo/state")).json).resyncDue;

  test("past the deadline private hosts close and say why, all else goes on, and no proxy reloads", async () => {
    const [socket, { loads }] = [await openSocket("ide", OWNER.headers), sandbox.caddy];
    await lastResyncWas(PAST_DEADLINE);
    assert.deepEqual(
      await statusesAt("ide", "other", "ide-8000", "ide-3000", "via", "open", PROBE),
      [503, 503, 503, 200, 200, 200, 200],
    );
    assert.match((await visit("open", { path: "/ide", ...OWNER })).text, /closed until its address is confirmed/);
    assert.match((await visit("ide", as("dev", "", { accept: "text/html" }))).text, /may be someone else's by now/);
    assert.match((await visit("login", { path: "/oauth2/start" })).text, /closed until its address is confirmed/);
    assert.equal(await socket.say("ls"), "ls");
    assert.match((await sandbox.cli("doctor")).stdout, /host-table +fail .* has closed .*ide.example.com/);
    assert.match((await sandbox.cli("status", "ide")).stdout, /caddy +fail .* has closed the host/);

    assert.equal((await sandbox.cli("sync")).code, 0);
    assert.deepEqual([await statusesAt("ide", "other"), sandbox.caddy.loads], [[200, 200], loads]);
    socket.close();
  });

  test("the owner's request does not reach another tenant's Pod that has got the address", async () => {
    const old = await sandbox.pod("ide");
    await lastResyncWas(PAST_DEADLINE);
    sandbox.relay.drop = () => true;
    await sandbox.scale("ide", 0);
    await new Promise((resolve) =>
      sandbox.kubelet.on("stopped", ({ address }) => address === old.address && resolve(true)),
    );
    sandbox.kubelet.reuseAddresses = true;
    await sandbox.deploy("team-a/next", { annotations: { owner: "eve" } });
    assert.equal((await sandbox.pod("team-a/next")).address, old.address);
    assert.deepEqual(await statusesAt("ide"), [503]);
    sandbox.kubelet.reuseAddresses = false;
    await sandbox.scale("ide", 1);
    await sandbox.pod("ide");
    sandbox.relay.drop = () => false;
  });

  test("with STALE_AFTER off, or a longer one, nothing closes", async () => {
    for (const staleAfter of [" Off", "1h"]) {
      await lastResyncWas(PAST_DEADLINE, "--stale-after", staleAfter);
      assert.deepEqual(await statusesAt("ide"), [200]);
    }
  });

  test("a shorter outage closes nothing, and Caddy asks for the resync with no ping, at the cost of one list", async () => {
    await lastResyncWas(OVERDUE);
    assert.deepEqual(await statusesAt("ide", "other", PROBE), [200, 200, 200]);
    kubernetes.seen.length = 0;
    mendFunction();
    for (const caddy of sandbox.kubelet.caddies) await until(async () => (await dueOn(caddy)).at > Date.now() / 1000);
    const lists = () => kubernetes.seen.filter(({ path, isWatch }) => !isWatch && /default\/pods\?/.test(path)).length;
    for (const _ of range(10)) await sandbox.activator.send({ method: "GET", path: "/fill" });
    assert.equal(lists(), 1);
  });

  test("a function that is awake makes up for a ping that its schedule no longer has", async () => {
    await sandbox.quiet();
    // Its clock jumps forward once it has listed, as if the hour of the ping had passed.
    const jumps = `const{now}=Date;let lag=${PAST_DEADLINE * 60_000};Date.now=()=>now()-lag;process.on("SIGUSR2",()=>{lag=0})`;
    const { env } = sandbox.activator;
    const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(jumps)}`;
    sandbox.activator.env = { ...env, NODE_OPTIONS, PING_SCHEDULE: "3,4,5,8-59/5 * * * *" };
    await sandbox.activator.scaleToZero();
    await sandbox.relay.ping();
    assert.deepEqual(await statusesAt("ide"), [503]);
    process.kill(sandbox.activator.process.pid, "SIGUSR2");
    await isServed("ide");
    sandbox.activator.env = env;
    await sandbox.activator.scaleToZero();
  });

  test("a namespace that cannot be read keeps its old deadline and closes nobody else's host", async () => {
    await lastResyncWas(PAST_DEADLINE);
    kubernetes.fault = ({ path }) => (path.includes("/team-a/pods") ? { status: 403 } : undefined);
    mendFunction();
    await isServed("ide");
    assert.deepEqual(await statusesAt("other"), [503]);
    kubernetes.heal();
    await sandbox.relay.ping();
    await isServed("other", "team-a/other");
  });

  test("such a namespace is asked about again before it closes, so a short fault closes nothing", async () => {
    await lastResyncWas(OVERDUE);
    kubernetes.fault = ({ path }) => (path.includes("/team-a/pods") ? { status: 403 } : undefined);
    mendFunction();
    await until(async () => "team-a" in (await dueOn(sandbox.caddy)).unread);
    assert.deepEqual(await statusesAt("other"), [200]);
    kubernetes.heal();
    await sandbox.activator.scaleToZero();
    await until(async () => assert.deepEqual((await dueOn(sandbox.caddy)).unread, {}));
  });

  test("a hung replica keeps no other from its new deadline", async () => {
    await lastResyncWas(PAST_DEADLINE);
    const [healthy, hung] = sandbox.kubelet.caddies;
    process.kill(hung.process.pid, "SIGSTOP");
    try {
      mendFunction();
      await serves("ide", "ide", { ...OWNER, caddy: healthy });
    } finally {
      process.kill(hung.process.pid, "SIGCONT");
    }
    await isServed("ide");
  });

  test("the ping needs no Broker, and is no direct call", async () => {
    await sandbox.kube.delete("Broker", HOME, "caddy-router");
    await sandbox.eventingReady();
    assert.deepEqual(await sandbox.relay.ping(), [204]);
  });
});

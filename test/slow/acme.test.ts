import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { parseAllDocuments } from "yaml";
import { mustRun } from "../sandbox/processes.ts";
import { needsGo, program } from "../sandbox/programs.ts";
import { CLI, HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { issueSecret } from "../support/certificates.ts";
import { useSandbox } from "../support/expect.ts";
import { faultProxy } from "../support/fault-proxy.ts";
import { startPebble } from "../support/pebble.ts";

const SHOP = "shop.example.org";

function useAuthority(validSeconds: number, flags: string[]) {
  const state = { pebble: undefined, wildcard: undefined, paid: undefined };
  const used = useSandbox(async (sandbox) => {
    await sandbox.boot();
    state.pebble = await startPebble(sandbox, validSeconds);
    state.wildcard = await issueSecret(sandbox, "wildcard", "*.example.com");
    state.paid = await issueSecret(sandbox, "paid", "paid.example.org");
    const before = ["--tls-secret", "wildcard,paid", "--allowed-domains", "default=example.org", ...flags];
    await sandbox.install({ flags: before });
    await used.replacingCaddy(() =>
      sandbox.apply(["--namespaces", "default", ...before, "--acme-email", "ops@example.com", ...state.pebble.flags]),
    );
    await state.pebble.addRecord(SHOP, (await sandbox.kube.get("Service", HOME, "caddy-router-proxy")).spec.clusterIP);
    await sandbox.deploy("ide");
    await used.serves("ide", "ide", state.wildcard);
  });
  const { sandbox } = used;
  return Object.assign(used, {
    state,
    async replacingCaddy(change: () => Promise<unknown>) {
      const old = sandbox.caddy;
      await change();
      await until(() => !old.process.running());
      await sandbox.caddiesReady();
    },
    async deployShop(hosts: string) {
      await sandbox.deploy("shop", { annotations: { hosts } });
      await used.hasStatus("shop", { url: "shop.example.com" });
    },
    /** One request, by a client that verifies the certificate. Resolves to its serial number. */
    async visitShop() {
      let serial: string;
      const onSocket = (socket) =>
        socket.once("secureConnect", () => (serial = socket.getPeerCertificate().serialNumber));
      assert.equal(
        (await used.visit(SHOP, { ca: state.pebble.root, onSocket })).headers["x-deployment"],
        "default/shop",
      );
      return serial;
    },
  });
}

describe("certificates from an authority", needsGo, () => {
  const { sandbox, state, visit, serves, openSocket, deployShop, visitShop, replacingCaddy } = useAuthority(86_400, []);
  const UNVERIFIED = { rejectUnauthorized: false };
  let serial: string;

  test("there is one issuer, and one replica that is recreated on a claim", async () => {
    const { json: tls } = await sandbox.caddy.admin("GET", "/config/apps/tls");
    for (const { issuers } of tls.automation.policies)
      assert.deepEqual(
        issuers.map(({ module, ca, test_ca }) => [module, ca, test_ca]),
        [["acme", state.pebble.flags[1], undefined]],
      );
    const claim = await sandbox.kube.get("PersistentVolumeClaim", HOME, "caddy-router-proxy");
    const { spec } = await sandbox.kube.get("Deployment", HOME, "caddy-router-proxy");
    assert.deepEqual([claim.spec.accessModes, spec.strategy], [["ReadWriteOnce"], { type: "Recreate" }]);
  });

  test("a made-up name, a host that a Secret covers and status cause no order, and status says where to look", async () => {
    await deployShop(`${SHOP}, paid.example.org, lost.example.org`);
    for (const host of ["scan.example.org", "a.b.example.com", "example.net"])
      await assert.rejects(visit(host, UNVERIFIED), /alert/);
    await serves("paid.example.org", "shop", state.paid);
    await serves("shop", "shop", state.wildcard);
    const { code, stdout } = await sandbox.cli("status", SHOP);
    assert.equal(code, 0);
    assert.match(
      stdout,
      /For a failed order, see kubectl -n caddy-system logs deployment\/caddy-router-proxy -c caddy/,
    );
    assert.doesNotMatch((await sandbox.cli("doctor")).stdout, /No certificate covers/);
    assert.equal(state.pebble.orders(), 0);
  });

  test("a custom host gets a certificate that a client verifies, with no reload, while a WebSocket stays open", async () => {
    const socket = await openSocket("ide", {}, sandbox.caddy, { ...state.wildcard, servername: "ide.example.com" });
    const { loads } = sandbox.caddy;
    serial = await visitShop();
    assert.deepEqual([await socket.say("ls"), sandbox.caddy.loads, state.pebble.orders()], ["ls", loads, 1]);
  });

  test("status shows a failed order's cause to whoever may read Caddy's log, and it leaves the other hosts alone", async () => {
    const leaving = new AbortController();
    const waiting = assert.rejects(visit("lost.example.org", { ...UNVERIFIED, signal: leaving.signal }));
    await until(() => sandbox.caddy.process.lines.some((line) => /"error".*lost\.example\.org/.test(line)));
    // The sandbox has no kubelet to serve a log, so a proxy in front of the API server answers with Caddy's own lines.
    const proxy = await faultProxy(sandbox, sandbox.kube.url, sandbox.plane.tls);
    const statusOf = (host: string) => sandbox.cli("status", host, "--kubeconfig", kubeconfig);
    const kubeconfig = join(sandbox.folder, "through-proxy");
    writeFileSync(kubeconfig, readFileSync(sandbox.plane.kubeconfig, "utf8").replace(sandbox.kube.url, proxy.url));
    proxy.fault = ({ path }) => (path.includes("/log?") ? { status: 403, text: "forbidden" } : undefined);
    assert.match((await statusOf("lost.example.org")).stdout, /certificate +not checked/);
    proxy.fault = ({ path }) =>
      path.includes("/log?container=caddy") ? { status: 200, text: sandbox.caddy.process.lines.join("\n") } : undefined;
    await until(async () =>
      assert.match(
        (await statusOf("lost.example.org")).stdout,
        /certificate +fail +Caddy could not get .*urn:ietf:params:acme:error/,
      ),
    );
    assert.equal((await statusOf(SHOP)).code, 0);
    assert.equal(await visitShop(), serial);
    await serves("ide", "ide", state.wildcard);
    leaving.abort();
    await waiting;
  });

  test("after the Pod is replaced no new order is made, and a path has the certificate while its host's Deployment is stopped", async () => {
    await sandbox.annotate("ide", { "paths-from": "shop" });
    await sandbox.annotate("shop", { paths: "/ide=ide" });
    await sandbox.scale("shop", 0);
    await replacingCaddy(() => sandbox.kubectl(["-n", HOME, "rollout", "restart", "deployment/caddy-router-proxy"]));
    const orders = state.pebble.orders();
    await serves(SHOP, "ide", { path: "/ide", ca: state.pebble.root });
    await sandbox.scale("shop", 1);
    await serves("shop", "shop", state.wildcard);
    assert.deepEqual([await visitShop(), state.pebble.orders()], [serial, orders]);
  });

  // `caddy adapt` only translates the file, so the authority is not contacted.
  test("the default authority is configured so that Caddy retries at its staging service", async () => {
    const flags = ["--namespaces", "default", "--tls-secret", "wildcard", "--acme-email", "ops@example.com"];
    const objects = parseAllDocuments(await sandbox.render(flags)).map((document) => document.toJS());
    const input = objects.find(({ data }) => data?.Caddyfile).data.Caddyfile;
    const adapted = await mustRun(program("caddy"), ["adapt", "--adapter", "caddyfile", "--config", "-"], { input });
    const { policies } = JSON.parse(adapted).apps.tls.automation;
    assert(policies.length > 0);
    for (const { issuers } of policies)
      assert.deepEqual(
        issuers.map(({ ca, test_ca }) => [ca, test_ca]),
        [["https://acme-v02.api.letsencrypt.org/directory", undefined]],
      );
  });

  test("ACME_EMAIL in the environment turns nothing on", async () => {
    const args = [CLI, "manifests", "--base-domain", "example.com", "--namespaces", "default", "--tls-secret", "a"];
    assert.doesNotMatch(await mustRun(process.execPath, args, { env: { ACME_EMAIL: "ops@example.com" } }), /acme/i);
  });

  test("settings that cannot work are refused with the cause", async () => {
    const withEmail = ["--acme-email", "ops@example.com"];
    for (const [flags, cause] of [
      [withEmail, /needs TLS_SECRET/],
      [[...withEmail, "--tls-secret", "a", "--caddy-replicas", "2"], /several need ACME_ACCESS_MODE=ReadWriteMany/],
      [["--acme-ca", "https://ca.example.org/dir"], /ACME_CA: needs ACME_EMAIL/],
      [["--acme-email", "a@example.com }"], /an email address/],
      [[...withEmail, "--acme-ca-root", import.meta.filename], /must hold certificates in PEM/],
    ] as const) {
      await assert.rejects(sandbox.render(["--namespaces", "default", ...flags]), cause);
    }
  });
});

describe("short-lived certificates, on the inline map", needsGo, () => {
  const { sandbox, state, visit, hasStatus, deployShop, visitShop } = useAuthority(60, ["--no-host-table"]);

  test("a certificate is renewed before it expires", async () => {
    await deployShop(SHOP);
    const first = await visitShop();
    // One failed visit would be an expired certificate.
    const isRenewed = () => visitShop().then((serial) => serial !== first, String);
    assert.equal(await until(isRenewed, { timeoutMs: 90_000, everyMs: 300 }), true);
    assert(state.pebble.orders() > 1);
  });

  test("a routed host under BASE_DOMAIN causes no order", async () => {
    await sandbox.kube.patch("ConfigMap", HOME, "caddy-router", {
      data: { HOST_TEMPLATE: "{name}.{namespace}.{domain}" },
    });
    await hasStatus("ide", { url: "ide.default.example.com" });
    await assert.rejects(visit("ide.default.example.com", { rejectUnauthorized: false }), /alert/);
    assert(!sandbox.caddy.process.lines.some((line) => line.includes("obtain") && line.includes("ide.default")));
  });
});

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { call } from "../sandbox/http.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { issueSecret } from "../support/certificates.ts";
import { useSandbox } from "../support/expect.ts";

let [wildcard, custom] = [];

const { sandbox, visit, serves, answers } = useSandbox(async (sandbox) => {
  await sandbox.boot();
  wildcard = await issueSecret(sandbox, "wildcard", "*.example.com");
  custom = await issueSecret(sandbox, "custom", "ide.example.org");
  const secrets = ["--tls-secret", "wildcard", "--tls-secret", "Custom"];
  await sandbox.install({
    flags: [...secrets, "--allowed-domains", "default=example.org", "--caddy-service-type", "NodePort"],
  });
  await sandbox.deploy("vscode", { annotations: { hosts: "ide.example.org" } });
});

/** Renews the wildcard, and waits until Caddy's volume has it. */
async function renew() {
  const renewed = await issueSecret(sandbox, "wildcard", "*.example.com");
  const [, file] = /tls (\S+tls\.crt)/.exec(readFileSync(join(sandbox.caddy.folder, "Caddyfile"), "utf8"));
  await until(() => readFileSync(file, "utf8") === renewed.ca);
  return renewed;
}

test("each host gets the certificate that covers it, from whichever Secret", async () => {
  await serves("vscode", "vscode", wildcard);
  await serves("ide.example.org", "vscode", custom);
  await answers("unknown", 404, wildcard);
});

test("on a node port, the redirect keeps the port, which then takes TLS", async () => {
  const { targetPort, nodePort } = (await sandbox.kube.get("Service", HOME, "caddy-router-proxy")).spec.ports[0];
  const [address, headers] = [
    `${new URL(sandbox.caddy.url).hostname}:${targetPort}`,
    { host: `vscode.example.com:${nodePort}` },
  ];
  const redirect = await until(() => call(`http://${address}/a?b`, { headers }));
  assert.deepEqual([redirect.status, redirect.headers.location], [308, `https://${headers.host}/a?b`]);
  const answer = await until(() =>
    call(`https://${address}/a?b`, { headers, servername: "vscode.example.com", ...wildcard }),
  );
  assert.equal(answer.headers["x-deployment"], "default/vscode");
});

test("a ping has a renewed Secret served once the last write is nearly a day old, and reloads nothing before", async () => {
  await sandbox.quiet();
  await sandbox.relay.ping();
  const path = "/id/caddy-router:memo/revision";
  const [writer] = (await sandbox.caddy.admin("GET", path)).json.split("@");
  const writtenHoursAgo = (hours: number) =>
    sandbox.caddy.admin("PATCH", path, `${writer}@${Date.now() - hours * 3_600_000}`);

  await writtenHoursAgo(21);
  wildcard = await renew();
  await sandbox.relay.ping();
  await assert.rejects(visit("vscode", wildcard), /self.signed/);

  await writtenHoursAgo(23);
  wildcard = await renew();
  await sandbox.relay.ping();
  await serves("vscode", "vscode", wildcard);
});

test("sync --reload serves it now", async () => {
  wildcard = await renew();
  assert.equal((await sandbox.cli("sync")).stdout, "Nothing to change.\n");
  await assert.rejects(visit("vscode", wildcard), /self.signed/);
  assert.equal((await sandbox.cli("sync", "--reload")).stdout, "Caddy has reloaded.\n");
  assert.equal((await visit("vscode", wildcard)).status, 200);
});

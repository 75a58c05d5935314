import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { ROOT } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

/** The releases that each brought a format of stored data. */
export type Format = "e68d344" | "1a7dc8d" | "d21ecca";

export const storedBy = (format: Format) =>
  parseAllDocuments(readFileSync(join(ROOT, `test/fixtures/stored-${format}.yaml`), "utf8")).map((one) => one.toJS());

/** Gives the proxy and its table what that release wrote for the stored objects, with this sandbox's addresses. */
export async function loadCaddyConfig(sandbox: Sandbox, format: "d21ecca") {
  const { caddy, kube } = sandbox;
  const stored = readFileSync(join(ROOT, `test/fixtures/caddy-${format}.json`), "utf8");
  const [[socket], { spec }, web] = [
    /unix\/[^"]*lookup\.sock/.exec(JSON.stringify((await caddy.admin("GET", "/config/")).json)),
    await kube.get("Service", "platform", "login"),
    await sandbox.pod("web"),
  ];
  const { proxy, table } = JSON.parse(
    stored
      .replaceAll("unix//run/caddy-table/lookup.sock", socket)
      .replaceAll(/(?<="dial":")127\.9\.255\.\d+(?=:4180)/g, spec.clusterIP)
      .replaceAll(/(?<="web\.example\.com","outputs":\[")[\d.]+/g, web.address),
  );
  const rows = "/config/apps/http/servers/table/routes";
  const fallback = (await caddy.table.admin("GET", rows)).json.filter((route) => !route["@id"]);
  assert.equal((await caddy.table.admin("PATCH", rows, [...table, ...fallback])).status, 200);
  assert.equal((await caddy.admin("PATCH", "/id/caddy-router", proxy)).status, 200);
}

/** Puts into the cluster what that release left there, with its status and its field managers. */
export async function restore({ kube }: Sandbox, format: Format) {
  for (const { status, ...object } of storedBy(format)) {
    const { kind, metadata } = object;
    const { namespace, name, managedFields } = metadata;
    if (kind === "Lease") await kube.delete(kind, namespace, name);
    await kube.create(object);
    if (managedFields?.length > 0) await kube.patch(kind, namespace, name, { metadata: { managedFields } });
    else if (managedFields) await kube.patch(kind, namespace, name, { metadata: { managedFields: [{}] } });
    if (status) await kube.patch(kind, namespace, `${name}/status`, { status });
  }
}

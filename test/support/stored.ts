import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { ROOT } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

/** The releases that each brought a format of stored data. */
export type Format = "e68d344" | "1a7dc8d" | "d21ecca";

export const storedBy = (format: Format) =>
  parseAllDocuments(readFileSync(join(ROOT, `test/fixtures/stored-${format}.yaml`), "utf8")).map((one) => one.toJS());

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

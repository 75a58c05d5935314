import { mkdirSync, mkdtempSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Kube } from "../kube.ts";

/** Part of the kubelet stand-in: keeps each ConfigMap and Secret as a folder, which changes by a swap of links. */
export async function mountVolumes(kube: Kube, folder: string, signal: AbortSignal) {
  const root = join(folder, "volumes");
  mkdirSync(root);
  const pathOf = (kind: string, namespace: string, name: string) => join(root, `${kind}.${namespace}.${name}`);
  for (const [kind, encoding] of [
    ["ConfigMap", "utf8"],
    ["Secret", "base64"],
  ] as const) {
    await kube.mirror(kind, signal, ({ metadata, data = {} }) => {
      const fresh = mkdtempSync(join(root, "data-"));
      for (const [key, value] of Object.entries<string>(data))
        writeFileSync(join(fresh, key), Buffer.from(value, encoding));
      symlinkSync(fresh, `${fresh}.link`);
      renameSync(`${fresh}.link`, pathOf(kind, metadata.namespace, metadata.name));
    });
  }
  // The program makes the folder of a claim, which outlives its Pod.
  return pathOf;
}

export type Volumes = Awaited<ReturnType<typeof mountVolumes>>;

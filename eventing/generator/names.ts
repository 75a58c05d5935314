import { PART_OF } from "../../functions/kube/objects.ts";
import { NAME } from "../../functions/kube/resources.ts";
import { VERSION, VERSION_KEY } from "../../functions/runtime/version.ts";

export const SOURCE_ACCOUNT = `${NAME}-source`;
export const sourceName = (watch: string): string => `${NAME}-${watch}`;
export const CADDY = `${NAME}-proxy`;
export const CADDY_LABELS = { "app.kubernetes.io/name": CADDY } as const;
export const PORTS = { http: 8080, https: 8443, admin: 2020 } as const;
/** `ask` is the proxy's, on loopback. `alive` is the host table's, for the kubelet. */
export const TABLE_PORTS = { ask: 2021, alive: 2022 } as const;
export const METRICS_PORT = { name: "metrics", containerPort: 2023 } as const;

/** The ConfigMap's annotation with a hash of all object names. `prune` refuses settings that give another hash. */
export const INVENTORY = "gitspace.caddy/inventory";

/** Knative puts it on the Pods and Deployments of each of its Services. */
export const SERVING_LABEL = "serving.knative.dev/service";

/** Marks what exists for one namespace alone, so that it can be deleted when the namespace is dropped. */
export const forNamespace = (namespace: string): Record<string, string> => ({ "gitspace.caddy/namespace": namespace });

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels: Record<string, string>; annotations?: Record<string, string> };
  [field: string]: unknown;
}

type Metadata = Omit<Manifest["metadata"], "labels"> & { labels?: Record<string, string> };

export const manifest = (apiVersion: string, kind: string, metadata: Metadata, body: object = {}): Manifest => ({
  apiVersion,
  kind,
  metadata: { ...metadata, labels: { ...PART_OF, [VERSION_KEY]: VERSION, ...metadata.labels } },
  ...body,
});

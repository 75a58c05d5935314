// The Kubernetes API of a fake cluster. It answers at once; watch.ts has the watches.
import { parseSelector, selects } from "../../functions/model/selector.ts";
import { type FakeCluster, versionIn } from "./fake-cluster.ts";
import { json } from "./response.ts";

export const KINDS = {
  deployments: "Deployment",
  statefulsets: "StatefulSet",
  replicasets: "ReplicaSet",
  pods: "Pod",
  routepolicies: "RoutePolicy",
  services: "Service",
  namespaces: "Namespace",
};

export type Target = ReturnType<typeof targetOf>;

/** What a request's path asks for. */
export function targetOf(path: string) {
  const { pathname, searchParams } = new URL(path, "http://fake");
  const [, namespace, plural, name] = /\/v1\w*(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?/.exec(pathname);
  const kind: string = KINDS[plural];
  const selector = parseSelector(searchParams.get("labelSelector") ?? "");
  return {
    kind,
    namespace,
    name,
    watchAfter: searchParams.has("watch") ? versionIn(searchParams.get("resourceVersion")) : undefined,
    includes: ({ kind: its, metadata }) =>
      its === kind && (!namespace || metadata.namespace === namespace) && selects(selector, metadata.labels ?? {}),
  };
}

export function answer(cluster: FakeCluster, { method, path, body = undefined }) {
  if (method === "POST") return json(201, {});
  const { kind, namespace = "", name, includes } = targetOf(path);
  if (!name) {
    const metadata = { resourceVersion: cluster.resourceVersionOf(cluster.version) };
    return json(200, { items: cluster.all(kind).filter(includes), metadata });
  }
  const object = cluster.get(kind, `${namespace}/${name}`);
  if (!object) return json(404, {});
  return method === "PATCH" ? patchStatus(cluster, object, JSON.parse(body)) : json(200, object);
}

function patchStatus(cluster: FakeCluster, object, { metadata: { annotations, ...preconditions }, status }) {
  if (Object.entries(preconditions).some(([field, value]) => object.metadata[field] !== value)) return json(409, {});
  const merged = Object.entries({ ...object.metadata.annotations, ...annotations });
  const patched = structuredClone(object);
  patched.metadata.annotations = Object.fromEntries(merged.filter(([, value]) => value !== null));
  patched.status = status ?? object.status;
  // As in Kubernetes, a patch that changes nothing makes no new version.
  if (JSON.stringify(patched) !== JSON.stringify(object)) cluster.edit(object, (copy) => Object.assign(copy, patched));
  return json(200, {});
}

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { Kube } from "../kube.ts";

export interface SentEvent {
  attributes: Record<string, string>;
  body?: string;
}

const VERBS = { ADDED: "add", MODIFIED: "update", DELETED: "delete" };

/** What an ApiServerSource sends for one change. */
export function eventFor(verb: string, object, mode = "Resource"): SentEvent {
  const {
    apiVersion,
    kind,
    metadata: { namespace = "", name },
  } = object;
  const type = `dev.knative.apiserver.${mode === "Resource" ? "resource" : "ref"}.${verb}`;
  return {
    attributes: { id: randomUUID(), source: "/sandbox", type, apiversion: apiVersion, kind, namespace, name },
    body: JSON.stringify(mode === "Resource" ? object : { apiVersion, kind, namespace, name }),
  };
}

const selectorText = ({ matchLabels = {}, matchExpressions = [] } = {}) =>
  [
    ...Object.entries(matchLabels).map((label) => label.join("=")),
    ...matchExpressions.map(({ key, operator, values }) =>
      values ? `${key} ${operator.toLowerCase()} (${values})` : `${operator === "Exists" ? "" : "!"}${key}`,
    ),
  ].join(",");

/** The namespaces that a source watches; `undefined` is all of them. */
export async function namespacesOf(kube: Kube, { metadata, spec }) {
  if (!spec.namespaceSelector) return [metadata.namespace];
  const selector = selectorText(spec.namespaceSelector);
  return selector
    ? (await kube.list("Namespace", undefined, selector)).map(({ metadata }) => metadata.name)
    : [undefined];
}

/** Stands in for one source's adapter: it watches under its ServiceAccount, and sends nothing for what already exists. */
export async function startAdapter(
  admin: Kube,
  { metadata, spec },
  namespaces,
  signal: AbortSignal,
  send: (event: SentEvent) => void,
) {
  const kube = new Kube(admin.url, admin.ca, await admin.tokenFor(metadata.namespace, spec.serviceAccountName));
  setMaxListeners(0, signal);
  signal.addEventListener("abort", () => kube.close());
  const onEvent = (type: string, object) => send(eventFor(VERBS[type], object, spec.mode ?? "Reference"));
  const watches = spec.resources.flatMap(({ kind, selector }) =>
    (kind === "Namespace" ? [undefined] : namespaces).map((namespace) =>
      kube.watch(kind, { namespace, labelSelector: selectorText(selector), signal, onEvent }),
    ),
  );
  await Promise.all(watches);
}

/** Works out what an event is about, and whether a caller waits for the reply. */

import type { Kind } from "../kube/cache.ts";
import type { ObjectVersion } from "../kube/reflector.ts";
import { NAME, RESOURCES, SOURCE_LABEL } from "../kube/resources.ts";
import { isDnsLabel, isObjectName } from "../model/names.ts";
import { isListed, type Key, keyOf, type Labels } from "../model/objects.ts";
import { quote } from "../model/reasons.ts";
import { selects } from "../model/selector.ts";
import type { Subject } from "../routing/request.ts";
import type { Settings } from "../settings/definitions.ts";
import { type Event, fromEnvelope, isRecord } from "./decode.ts";
import { Refused } from "./reply.ts";

const PING_TYPE = "dev.knative.sources.ping";
const INVOKE_TYPE = "boson.fn";
const OBJECT_TYPE = /^dev\.knative\.apiserver\.(resource|ref)\.(add|update|delete)$/;

const GROUPS = new Map<string, string>([
  ["Deployment", RESOURCES.deployments.group],
  ["StatefulSet", RESOURCES.statefulSets.group],
  ["Namespace", RESOURCES.namespaces.group],
  ["Pod", RESOURCES.pods.group],
  ["Service", RESOURCES.services.group],
  ["RoutePolicy", RESOURCES.policies.group],
]);

interface Ignored {
  type: "ignored";
  why: string;
}

const ignored = (why: string): Ignored => ({ type: "ignored", why });

// Nothing in an event is trusted to have the right shape.
const record = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
const text = (...values: unknown[]): string => values.find((value): value is string => typeof value === "string") ?? "";
const version = (value: unknown): bigint | undefined => BigInt(/^\d{1,20}$/.exec(text(value))?.[0] ?? 0) || undefined;

/** Whether a caller waits for the reply. None does if a Broker delivered the event, or our PingSource sent it. */
export const isDirect = ({ knativearrivaltime, source }: Event, { routerNamespace }: Settings): boolean =>
  knativearrivaltime == null && source !== `/apis/v1/namespaces/${routerNamespace}/pingsources/${NAME}`;

/** Reads the event's data before its extensions, since `func invoke` may set no extensions. */
export function subjectOf(sent: Event, settings: Settings): Subject | Ignored {
  // Unwrap an envelope that `func invoke --file` has sent without the structured content type.
  const event = sent.type === INVOKE_TYPE && record(sent.data).specversion ? fromEnvelope(sent.data) : sent;
  if (event.type === PING_TYPE || event.type === INVOKE_TYPE)
    return { type: "ping", sentAt: Date.parse(text(event.time)) };
  if (!OBJECT_TYPE.test(event.type)) return ignored(`Events of type ${quote(event.type)} have no bearing on routes.`);

  return objectIn(event, settings);
}

function objectIn(event: Event, settings: Settings): Subject | Ignored {
  const body = record(event.data);
  const kind = text(body.kind, event.kind);
  const apiVersion = text(body.apiVersion, event.apiversion);
  const group = apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
  if (!kind) {
    throw new Refused(400, "The event names no object: its data must be JSON with a kind, a namespace and a name");
  }
  if (!GROUPS.has(kind) || (apiVersion && group !== GROUPS.get(kind))) {
    return ignored(`Objects of kind ${quote(group ? `${kind}.${group}` : kind)} have no bearing on routes.`);
  }

  if (kind === "StatefulSet" && !settings.statefulsets) return ignored("STATEFULSETS is off.");

  const metadata = record(body.metadata);
  const name = text(metadata.name, body.name, event.name);
  const namespace = kind === "Namespace" ? name : text(metadata.namespace, body.namespace, event.namespace);
  if (!isDnsLabel(namespace) || !isObjectName(name)) {
    throw new Refused(400, `The event's ${kind} has no valid namespace and name: ${quote(namespace)}, ${quote(name)}`);
  }
  const object = {
    namespace,
    name,
    uid: text(metadata.uid) || undefined,
    resourceVersion: version(metadata.resourceVersion),
    deleted: event.type.endsWith(".delete"),
  };
  return aboutObject(kind as Kind, object, metadata, settings);
}

function aboutObject(
  kind: Kind,
  object: ObjectVersion,
  metadata: Record<string, unknown>,
  settings: Settings,
): Subject | Ignored {
  const { caddyNamespace, caddyPodSelector, policyNamespace, routerNamespace } = settings;
  const { namespace } = object;
  const labels: Labels = Object.fromEntries(
    Object.entries(record(metadata.labels)).map(([key, value]) => [key, text(value)]),
  );
  // A source's adapter sends nothing for what changed while it was down, so a change to its Pod causes a resync.
  if (kind === "Pod" && namespace === routerNamespace && labels[SOURCE_LABEL]?.startsWith(NAME))
    return { type: "resync" };
  if (kind === "Pod" && namespace === caddyNamespace && caddyPodSelector) {
    const isCaddy = !object.uid || selects(caddyPodSelector, labels);
    return isCaddy ? { type: "caddy-pod", object } : ignored("The Pod does not match CADDY_POD_SELECTOR.");
  }
  const everywhere = namespace === policyNamespace && (kind === "Service" || kind === "RoutePolicy");
  if (!isListed(settings, namespace) && !everywhere) return ignored(`Namespace ${namespace} is not one of NAMESPACES.`);
  const workload =
    kind === "Deployment" || kind === "StatefulSet" ? keyOf({ ...object, kind }) : presumedDeployment(object, labels);
  return { type: "object", kind, object, workload, everywhere };
}

/** Guesses a Pod's Deployment from its name. Only replies and log lines use the guess, never routes. */
function presumedDeployment({ namespace, name }: ObjectVersion, labels: Labels): Key | undefined {
  const end = name.lastIndexOf(`-${labels["pod-template-hash"]}-`);
  return end > 0 ? keyOf({ namespace, name: name.slice(0, end) }) : undefined;
}

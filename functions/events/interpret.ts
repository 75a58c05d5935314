import { isIP } from "node:net";
import { RESOURCES } from "../cluster/api.ts";
import { isListed } from "../cluster/reader.ts";
import { keyOf } from "../plan/model.ts";
import { isDnsLabel, isObjectName } from "../plan/names.ts";
import { quote } from "../plan/reasons.ts";
import { EVERYTHING, scopeOf } from "../plan/scope.ts";
import { selects } from "../plan/selector.ts";
import type { Hint, Sighting } from "../reconcile/hint.ts";
import type { Settings } from "../settings/definitions.ts";
import { type CloudEvent, fromEnvelope, isRecord, Refused } from "./cloudevent.ts";
import { type Subject, subjectOf } from "./subject.ts";

export const PING_TYPE = "dev.knative.sources.ping";
export const OBJECT_TYPE_PREFIX = "dev.knative.apiserver.";
const INVOKE_TYPE = "boson.fn";
const OBJECT_TYPE = /^dev\.knative\.apiserver\.(resource|ref)\.(add|update|delete)$/;

const GROUPS = new Map<string, string>([
  ["Deployment", RESOURCES.deployments.group],
  ["Pod", RESOURCES.pods.group],
  ["Service", RESOURCES.services.group],
  ["RoutePolicy", RESOURCES.policies.group],
]);

export type Meaning = Omit<Hint, "cause"> | { ignored: string };

/** Turns an event into the scope to look at. */
export function interpret(sent: CloudEvent, settings: Settings): Meaning {
  // `func invoke --file` with an envelope, but without the structured content type.
  const event =
    sent.type === INVOKE_TYPE && isRecord(sent.data) && sent.data.specversion ? fromEnvelope(sent.data) : sent;
  if (event.type === PING_TYPE || event.type === INVOKE_TYPE) {
    return { scope: EVERYTHING, sentAt: Date.parse(String(event.attributes.time)) || undefined };
  }
  if (!OBJECT_TYPE.test(event.type))
    return { ignored: `Events of type ${quote(event.type)} have no bearing on routes.` };

  const subject = subjectOf(event);
  const { kind, group, namespace, name } = subject;
  if (!kind)
    throw new Refused(400, "The event names no object: its data must be JSON with a kind, a namespace and a name");
  if (!GROUPS.has(kind) || (group !== undefined && group !== GROUPS.get(kind))) {
    return { ignored: `Objects of kind ${quote(group ? `${kind}.${group}` : kind)} have no bearing on routes.` };
  }
  if (!isDnsLabel(namespace) || !isObjectName(name)) {
    throw new Refused(400, `The event's ${kind} has no valid namespace and name: ${quote(namespace)}, ${quote(name)}`);
  }
  return meaningOf(subject, settings);
}

function meaningOf(subject: Subject, settings: Settings): Meaning {
  const { kind, namespace, name, details } = subject;
  const { caddyNamespace, caddyPodSelector, policyNamespace } = settings;
  if (kind === "Pod" && namespace === caddyNamespace && caddyPodSelector) {
    const isCaddy = !details || selects(caddyPodSelector, details.labels);
    return isCaddy ? { scope: EVERYTHING, replica: name } : { ignored: "The Pod does not match CADDY_POD_SELECTOR." };
  }
  const isAttachment = kind === "Service" || kind === "RoutePolicy";
  if (isAttachment && namespace === policyNamespace) return { scope: EVERYTHING };
  if (!isListed(settings, namespace)) return { ignored: `Namespace ${namespace} is not one of NAMESPACES.` };
  if (isAttachment) return { scope: scopeOf({ namespaces: [namespace] }) };
  return kind === "Pod" ? meaningOfPod(subject) : about("Deployment", subject, name, []);
}

function meaningOfPod(subject: Subject): Meaning {
  const { address = "", deployment } = subject.details ?? {};
  const addresses = isIP(address) ? [address] : [];
  // Any Pod may have taken over an address that a route still points at.
  if (deployment === false) return { scope: scopeOf({ addresses }) };
  if (deployment && isObjectName(deployment)) return about("Pod", subject, deployment, addresses);
  return { scope: scopeOf({ namespaces: [subject.namespace], addresses }) };
}

function about(kind: Sighting["kind"], { namespace, details }: Subject, name: string, addresses: string[]): Meaning {
  const deployment = keyOf({ namespace, name });
  const version = details?.version ?? "";
  return {
    scope: scopeOf({ keys: [deployment], addresses }),
    sighting: /^\d{1,15}$/.test(version) ? { kind, version, namespace, deployment } : undefined,
  };
}

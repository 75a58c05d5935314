import type { Selector } from "./selector.ts";
import type { WaitingReason } from "./waiting-reasons.ts";

/** Stands for every namespace. */
export const ALL = "*";

/** `namespace/name`, or for a StatefulSet `namespace/statefulset/name`. */
export type Key = string;

export interface Named {
  namespace: string;
  name: string;
  kind?: string;
}

/** How users refer to a workload within its namespace. A bare name means a Deployment. */
export const referenceOf = ({ kind, name }: Omit<Named, "namespace">): string =>
  kind === "StatefulSet" ? `statefulset/${name}` : name;

export const keyOf = (named: Named): Key => `${named.namespace}/${referenceOf(named)}`;
export const namespaceOf = (key: Key): string => key.slice(0, key.indexOf("/"));
/** For a workload, this is its reference. */
export const nameOf = (key: Key): string => key.slice(key.indexOf("/") + 1);

export type Labels = Readonly<Record<string, string>>;

/** How many labels we keep of a workload or its Pod template. Kubernetes has no limit but the object's size. */
export const MAX_LABELS = 100;

/** A Kubernetes object, shrunk to the fields that we read. It is never changed, only replaced. */
export interface Stored extends Named {
  uid: string;
  /** The version at which a field that we read last changed. It can have 19 digits, which a number would round. */
  resourceVersion: bigint;
  /** In milliseconds, of which Kubernetes records whole seconds. */
  createdAt: number;
}

/** Orders by code unit, so that no result depends on the locale. */
export const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

export const olderFirst = (a: Stored, b: Stored): number =>
  a.createdAt - b.createdAt || compare(a.namespace, b.namespace) || compare(a.name, b.name);

/** What one installation has noted on an object that it selects. */
export interface Mark {
  installation: string;
  manages: boolean;
}

export type WorkloadKind = "Deployment" | "StatefulSet";

export interface Workload extends Stored {
  kind: WorkloadKind;
  marks: readonly Mark[];
  /** The first `MAX_LABELS`, and those that HOST_LABEL or LABEL_SELECTOR names. */
  labels: Labels;
  /** Only the annotations that we read or write. One that is too long is cut, and still too long. */
  annotations: Labels;
  unknownAnnotations: readonly UnknownAnnotation[];
  /** It has an owner annotation or a share, even one that is blank, misspelt or in the wrong place. */
  isPrivate: boolean;
  /** Its status says that its hosts are closed because no policy checks its owner annotation. */
  reportedUnchecked: boolean;
  waitingReason?: WaitingReason;
  deleting: boolean;
  /** It belongs to Knative, or is our Caddy. */
  infrastructure: boolean;
  replicas: number;
  template: { labels: Labels; hasMoreLabels: boolean; hostNetwork: boolean; ports: Ports };
  /** What decides whether a StatefulSet may sleep. `operator` is the kind and name of the object that controls it. */
  statefulSet?: { operator?: string; deletesVolumes: boolean; hasVolume: boolean };
  /**
   * `asleep`: we have scaled it to zero, or are about to. `superseded`: it has been scaled or edited since, as by a
   * wake. `restored`: it was asleep when a backup was made, and has come back without its status.
   */
  sleep?: "asleep" | "superseded" | "restored";
  /** When that sleep began, how many replicas a wake restores, and the policy whose group it slept with. */
  slept?: { at: number; replicas: number; group?: Key };
  /** Another controller keeps scaling it up again, so we leave it awake until this time. */
  backOffUntil?: number;
  /** Present from the moment that Caddy began to note its activity. */
  activity?: StoredActivity;
}

/** The activity that we keep in a workload's status, because Caddy would forget it. */
export interface StoredActivity {
  requestAt: number;
  /** When a WebSocket or a stream last ended. */
  streamAt: number;
  /** The last check found a stream open. */
  streaming: boolean;
  /** In service mode, the cluster IP under which Caddy notes its activity. */
  via?: string;
}

/** A key that seems to be one of our annotations, but is misspelt or in the wrong place. */
export interface UnknownAnnotation {
  key: string;
  place: `${"spec.template." | ""}metadata.${"annotations" | "labels"}`;
}

export type Ports = ReadonlyArray<{ name?: string; port: number }>;

/** The owner reference to an object's controller, which is in the same namespace. */
export interface OwnerReference {
  kind: string;
  name: string;
  uid: string;
}

export interface ReplicaSet extends Stored {
  deployment: OwnerReference | undefined;
  /** Only the annotations that decide who gets in. */
  annotations: Labels;
}

export interface Pod extends Stored {
  /** Empty before the Pod has one, and after it has finished. */
  address: string;
  /** Running, Ready and not terminating. */
  ready: boolean;
  /** When it last turned Ready, or 0 while it is not. */
  readyAt: number;
  terminating: boolean;
  waitingReason?: WaitingReason;
  /** It has been Unschedulable for no longer than it takes to add a node. */
  awaitsNode?: boolean;
  hostNetwork: boolean;
  ports: Ports;
  /** A ReplicaSet or a StatefulSet. */
  controller: OwnerReference | undefined;
}

export interface Namespace extends Stored {
  labels: Labels;
}

export interface Service extends Stored {
  externalName: boolean;
  /** Empty when the Service is headless. */
  address: string;
  selector: Labels;
  ports: ReadonlyArray<{ name?: string; port: number; target: number | string }>;
}

/** The settings that planning depends on. */
export interface Rules {
  /** Names, or just `ALL`. */
  namespaces: readonly string[];
  namespaceSelector: Selector | undefined;
  caddyNamespace: string | undefined;
  baseDomain: string;
  /** The first that matches a namespace applies. The last matches all. */
  hostTemplate: ReadonlyArray<{ namespaces: RegExp; template: string }>;
  hostLabel: string | undefined;
  labelSelector: Selector;
  defaultPort: number;
  allowedDomains: ReadonlyArray<{ namespace: string; domain: string }>;
  policyNamespace: string | undefined;
  allowLoopbackUpstreams: boolean;
  sleep: boolean;
  statefulsets: boolean;
  pingSchedule: string;
  caddyAdminToken: string | undefined;
  functionUrl: string | undefined;
  /** The function's namespace, which names the installation. A function that is run by hand has none. */
  routerNamespace: string | undefined;
}

export const kindsIn = ({ statefulsets }: Pick<Rules, "statefulsets">): WorkloadKind[] =>
  statefulsets ? ["Deployment", "StatefulSet"] : ["Deployment"];

export const DEFAULT_NAMESPACE = "caddy-system";

/** Whether NAMESPACES lets workloads in this namespace have routes. */
export const isListed = ({ namespaces, caddyNamespace }: Rules, namespace: string): boolean =>
  namespace !== caddyNamespace && (namespaces.includes(ALL) || namespaces.includes(namespace));

import {
  ALL,
  type Key,
  type Labels,
  type Pod,
  type ReplicaSet,
  type Service,
  type Workload,
} from "../model/objects.ts";
import type { RoutePolicy } from "./policy/policy.ts";

export interface ReadFailure {
  /** The namespace whose routes are affected, or `ALL`. */
  namespace: string;
  part: "workloads" | "policies";
  /** A 403, which trying again does not cure. */
  forbidden: boolean;
  message: string;
}

/** All that the planner knows of Kubernetes. */
export interface ClusterState {
  /** For a namespace that cannot be read, these are the workloads from the last successful read. */
  workloads: readonly Workload[];
  replicaSets: readonly ReplicaSet[];
  /** By the uid of the workload that owns them. */
  pods: ReadonlyMap<string, readonly Pod[]>;
  /** The Pod that has each address now, whoever owns it. */
  podAt: ReadonlyMap<string, Pod>;
  services: ReadonlyMap<Key, Service>;
  policies: readonly RoutePolicy[];
  /** Each namespace's labels. Empty unless NAMESPACE_SELECTOR or a policy selects by them. */
  namespaces: ReadonlyMap<string, Labels>;
  /** False when the API server says that we may not scale workloads. */
  mayScale: boolean;
  failures: readonly ReadFailure[];
  /** The time by which shares end. */
  now: number;
}

/** Returns a test of whether this part of a namespace could not be read. */
export function unreadable({ failures }: ClusterState, part: ReadFailure["part"]): (namespace: string) => boolean {
  const failed = new Set(failures.filter((failure) => failure.part === part).map(({ namespace }) => namespace));
  return (namespace) => failed.has(ALL) || failed.has(namespace);
}

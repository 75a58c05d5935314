import { type Claimant, type Key, namespaceOf, type Service, type Workload } from "./model.ts";
import type { RoutePolicy } from "./policy.ts";
import { ALL, includes, NOTHING, type Scope } from "./scope.ts";

export interface Failure {
  /** The namespace that is affected, or `ALL`. */
  namespace: string;
  part: "workloads" | "policies" | "claims";
  /** A 403, which trying again does not cure. */
  forbidden: boolean;
  message: string;
}

/** The resourceVersions at which a whole namespace was listed. */
export type Versions = Record<"Deployment" | "Pod", string>;

/** What one pass has read of Kubernetes. */
export interface View {
  /** What was asked for, whether or not it could be read. */
  scope: Scope;
  workloads: Map<Key, Workload>;
  /** The Deployments outside the scope, when the scope has `claims`. */
  claimants: Claimant[];
  /** The address of each live Pod that was seen, and the Deployment that it seems to belong to. */
  addresses: Map<string, Key>;
  services: Map<Key, Service>;
  /** By namespace. */
  policies: Map<string, RoutePolicy[]>;
  versions: Map<string, Versions>;
  failures: Failure[];
}

export const emptyView = (): View => ({
  scope: NOTHING,
  workloads: new Map(),
  claimants: [],
  addresses: new Map(),
  services: new Map(),
  policies: new Map(),
  versions: new Map(),
  failures: [],
});

export const failed = (view: View, part: Failure["part"], namespace: string): boolean =>
  view.failures.some((failure) => failure.part === part && [namespace, ALL].includes(failure.namespace));

/** Whether the view speaks for this Deployment, so that its absence means it is gone. */
export const covers = (view: View, key: Key): boolean =>
  includes(view.scope, key) && !failed(view, "workloads", namespaceOf(key));

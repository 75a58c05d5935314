import type { Selector } from "./selector.ts";

/** `namespace/name`. */
export type Key = string;

export interface Named {
  namespace: string;
  name: string;
}

export const keyOf = ({ namespace, name }: Named): Key => `${namespace}/${name}`;
export const namespaceOf = (key: Key): string => key.slice(0, key.indexOf("/"));
export const nameOf = (key: Key): string => key.slice(key.indexOf("/") + 1);

export type Labels = Readonly<Record<string, string>>;

export interface Stored extends Named {
  uid: string;
  /** The object's resourceVersion. */
  version: string;
  /** In milliseconds, of which Kubernetes records whole seconds. */
  createdAt: number;
}

/** Orders by code unit, so that no result depends on the locale. */
export const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

export const olderFirst = (a: Stored, b: Stored): number =>
  a.createdAt - b.createdAt || compare(a.namespace, b.namespace) || compare(a.name, b.name);

/** A Deployment's metadata, which is all that its claims depend on. */
export interface Claimant extends Stored {
  labels: Labels;
  annotations: Labels;
  deleting: boolean;
  /** It belongs to Knative, or is our Caddy. */
  infrastructure: boolean;
}

/** A Deployment with the Pods it owns. */
export interface Workload extends Claimant {
  replicas: number;
  template: { labels: Labels; hostNetwork: boolean; ports: NamedPorts };
  pods: Pod[];
}

export type NamedPorts = ReadonlyArray<{ name: string; port: number }>;

export interface Pod {
  name: string;
  createdAt: number;
  address: string;
  /** Running, Ready and not terminating. */
  ready: boolean;
  hostNetwork: boolean;
  ports: NamedPorts;
}

export interface Service extends Named {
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
  caddyNamespace: string | undefined;
  baseDomain: string;
  hostTemplate: string;
  hostLabel: string | undefined;
  labelSelector: Selector;
  defaultPort: number;
  allowedDomains: ReadonlyArray<{ namespace: string; domain: string }>;
  policyNamespace: string | undefined;
  allowLoopbackUpstreams: boolean;
}

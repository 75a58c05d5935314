/**
 * Every reason for a missing route. A `mistake` is the user's to correct and gets a Kubernetes Event;
 * the others are states that a workload passes through.
 */
export const REASONS = {
  NoReadyPod: { mistake: false, fix: "Wait for the Pod, or see why it is not Ready with kubectl describe pod." },
  ScaledToZero: { mistake: false, fix: "Scale the workload to 1." },
  Sleeping: { mistake: false, fix: "Visit its URL, or set gitspace.caddy.keep-awake to true." },
  Disabled: { mistake: false, fix: "Remove the gitspace.caddy.enabled annotation." },
  NotEnabled: {
    mistake: false,
    fix: 'To publish the StatefulSet, give it an owner or set gitspace.caddy.enabled to "true".',
  },
  CannotSleep: { mistake: true, fix: "Change the StatefulSet, or leave it out of the sleep policy." },
  Deleting: { mistake: false, fix: "Create the workload again once it is gone." },
  NotSelected: {
    mistake: false,
    fix: "Label the workload to match LABEL_SELECTOR, and its namespace to match NAMESPACE_SELECTOR.",
  },
  Infrastructure: { mistake: false, fix: "Route it in the Caddyfile if it needs a host." },
  MultipleReplicas: { mistake: true, fix: "Scale to 1, or give it a Service and set gitspace.caddy.mode to service." },
  InvalidAnnotation: { mistake: true, fix: "Correct the annotation." },
  UnknownAnnotation: { mistake: true, fix: "Correct its spelling or its place, or remove it." },
  InvalidPort: {
    mistake: true,
    fix: "Give a number, or a declared port's name, in gitspace.caddy.default.port or .ports.",
  },
  InvalidHost: { mistake: true, fix: "Use a name of letters, digits and hyphens, in a host of up to 253 characters." },
  TooManyHosts: { mistake: true, fix: "List fewer ports and hosts." },
  HostNotAllowed: { mistake: true, fix: "Choose a host under one of the namespace's ALLOWED_DOMAINS." },
  HostConflict: { mistake: true, fix: "Choose another name, or delete the workload that holds the host." },
  HostReserved: { mistake: true, fix: "Choose another name, or remove the host from Caddy's own config." },
  HostNotCovered: { mistake: true, fix: "Add the host to the Caddy site that invokes caddy-router." },
  InvalidPath: { mistake: true, fix: "List at most 20 distinct paths, each as /PREFIX=NAME or /PREFIX=NAME:PORT." },
  PathTargetNotFound: { mistake: true, fix: "Create that workload in the same namespace, or correct its name." },
  PathNotAllowed: { mistake: true, fix: "Name this workload in the target's gitspace.caddy.paths-from." },
  HostNetwork: { mistake: true, fix: "Remove hostNetwork from the Pod template." },
  UnsafeAddress: { mistake: true, fix: "Give it an address on the cluster's network." },
  ServiceNotFound: { mistake: true, fix: "Create the Service, or name it in gitspace.caddy.service." },
  ServiceRefused: { mistake: true, fix: "Use a Service with a cluster IP and a selector for the right Pods." },
  NoOwner: { mistake: true, fix: "Set the gitspace.caddy.owner annotation to a user's name or group:NAME." },
  OwnerNotChecked: {
    mistake: true,
    fix: "Give its RoutePolicy auth.forward.ownership, or remove the owner and the shares.",
  },
  OutsideLoginDomain: { mistake: true, fix: "Use a host under the login's domain, or an auth service of its own." },
  ShareNotAllowed: { mistake: true, fix: "Remove that entry from gitspace.caddy.share, or share another port." },
  PolicyNotApplied: { mistake: true, fix: "Correct the policy; kubectl get routepolicies -A shows its state." },
  OverBudget: { mistake: true, fix: "Use fewer hosts, paths, shares or policies, or spread them over namespaces." },
  TooManyReloads: { mistake: true, fix: "Wait, or go back to the policy that the host had before." },
  PolicyUnreadable: { mistake: false, fix: "Run caddy-router doctor to check the function's access." },
  CaddyRejected: { mistake: true, fix: "Remove what Caddy objects to; a duplicate @id is the usual cause." },
} as const;

export type Reason = keyof typeof REASONS;

export interface Refusal {
  reason: Reason;
  /** A full sentence. */
  message: string;
}

export const refuse = (reason: Reason, message: string): Refusal => ({ reason, message });

export const isRefusal = (value: unknown): value is Refusal =>
  typeof value === "object" && value !== null && "reason" in value;

/** Users' text, quoted and cut to a length that suits a message. */
export const quote = (text: string): string => JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text);

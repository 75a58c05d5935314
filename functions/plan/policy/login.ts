import type { Deployment } from "../model.ts";
import { type PortRef, tidyHost } from "../names.ts";
import { selectsPodsOf } from "../services.ts";
import type { JudgedPolicy } from "./policy.ts";

/** One host of a Deployment, as policies see it. */
export interface Target {
  deployment: Deployment;
  host: string;
  /** Whether a port of the Deployment is the one behind this host. Nothing when it has no such port. */
  isThisPort(ref: PortRef): boolean | undefined;
  /** The same for a container port, which is what a Service targets. */
  isContainerPort(ref: PortRef): boolean;
}

const signInHostOf = ({ settings }: JudgedPolicy): string | undefined => {
  const host = /^https?:\/\/([^:/?]+)/.exec(settings.auth?.forward?.signInURL ?? "")?.[1];
  return host && tidyHost(host);
};

export const isBehindAuthService = (deployment: Deployment, { authService }: JudgedPolicy): boolean =>
  authService !== undefined && selectsPodsOf(authService.service, deployment);

/** Whether the host leads where the policy's auth requests go. A workspace with an auth sidecar has other ports too. */
export const isAuthBackend = ({ deployment, isContainerPort }: Target, policy: JudgedPolicy): boolean =>
  isBehindAuthService(deployment, policy) && isContainerPort(policy.authService?.targetPort ?? "");

/** Nobody could sign in if a policy guarded its own login host. */
export const isLoginHost = (target: Target, policy: JudgedPolicy): boolean =>
  isAuthBackend(target, policy) && signInHostOf(policy) === target.host;

/** The hosts to which these policies send visitors, to sign in at this Deployment. */
export const loginHostsOf = (deployment: Deployment, policies: readonly JudgedPolicy[]): string[] =>
  policies.filter((policy) => isBehindAuthService(deployment, policy)).flatMap((policy) => signInHostOf(policy) ?? []);

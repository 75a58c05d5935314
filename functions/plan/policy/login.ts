import { isUnder, type PortRef, tidyHost } from "../../model/names.ts";
import type { Deployment } from "../../model/objects.ts";
import { type Refusal, refuse } from "../../model/reasons.ts";
import type { Claim } from "../claims.ts";
import { selectsPodsOf } from "../services.ts";
import type { JudgedPolicy, Policy } from "./policy.ts";

/** One host of a Deployment, as policies see it. */
export interface Target {
  deployment: Deployment;
  host: string;
  /** Whether a port of the Deployment is the one behind this host. Nothing when it has no such port. */
  isThisPort(ref: PortRef): boolean | undefined;
  /** The same for a container port, which is what a Service targets. */
  isContainerPort(ref: PortRef): boolean;
}

export function hostIn(url = ""): string | undefined {
  const host = /^https?:\/\/([^:/?]+)/.exec(url)?.[1];
  return host && tidyHost(host);
}

const signInHostOf = ({ settings }: JudgedPolicy): string | undefined => hostIn(settings.auth?.forward?.signInURL);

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

/** The paths at which these policies have visitors sign out on this host. */
export function signOutPathsOn({ host }: Target, policies: readonly JudgedPolicy[]): string[] | undefined {
  const urls = policies.flatMap(({ settings }) => settings.auth?.forward?.signOutURL ?? []);
  const paths = urls.filter((url) => hostIn(url) === host).map((url) => /^.*?\/\/[^/?]+([^?]*)/.exec(url)?.[1] || "/");
  return paths.length > 0 ? paths : undefined;
}

/** The problem of a custom host that the login cookie cannot reach: it covers one of the login host's parent domains at most. */
export function outsideLoginDomain({ host, main, port }: Claim, { auth }: Policy): Refusal[] {
  const loginHost = hostIn(auth?.forward?.signInURL);
  const isCustom = !main && port === undefined;
  if (!isCustom || !loginHost || isUnder(host, loginHost.split(".").slice(-2).join("."))) return [];
  return [
    refuse(
      "OutsideLoginDomain",
      `The login cookie of ${loginHost} does not cover ${host}, so nobody can sign in there.`,
    ),
  ];
}

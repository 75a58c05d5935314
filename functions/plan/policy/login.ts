/** Recognises the workload and the host at which a policy's visitors sign in. */

import { isUnder, type PortRef, tidyHost } from "../../model/names.ts";
import type { Workload } from "../../model/objects.ts";
import { type Refusal, refuse } from "../../model/reasons.ts";
import type { Claim } from "../claims.ts";
import { selectsPodsOf } from "../services.ts";
import type { ForwardAuth, JudgedPolicy, Policy } from "./policy.ts";

/** One host of a workload, as policies see it. */
export interface Target {
  workload: Workload;
  host: string;
  /** Whether `ref` is the port behind this host. Undefined if the workload has no such port. */
  isThisPort(ref: PortRef): boolean | undefined;
  /** The same for a container port, which is what a Service targets. */
  isContainerPort(ref: PortRef): boolean;
}

export function hostIn(url = ""): string | undefined {
  const host = /^https?:\/\/([^:/?]+)/.exec(url)?.[1];
  return host && tidyHost(host);
}

const signInHostOf = ({ settings }: JudgedPolicy): string | undefined => hostIn(settings.auth?.forward?.signInURL);

export const isBehindAuthService = (workload: Workload, { authService }: JudgedPolicy): boolean =>
  authService !== undefined && selectsPodsOf(authService.service, workload);

/** Whether the host leads to the policy's auth service. The port counts, since that service may be a sidecar. */
export const isAuthBackend = ({ workload, isContainerPort }: Target, policy: JudgedPolicy): boolean =>
  isBehindAuthService(workload, policy) && isContainerPort(policy.authService?.targetPort ?? "");

/** Whether visitors sign in at this host. The policy's auth must skip it, or nobody could sign in. */
export const isLoginHost = (target: Target, policy: JudgedPolicy): boolean =>
  isAuthBackend(target, policy) && signInHostOf(policy) === target.host;

/** The hosts to which these policies send visitors, to sign in at this workload. */
export const loginHostsOf = (workload: Workload, policies: readonly JudgedPolicy[]): string[] =>
  policies.filter((policy) => isBehindAuthService(workload, policy)).flatMap((policy) => signInHostOf(policy) ?? []);

/** The paths at which these policies have visitors sign out on this host. */
export function signOutPathsOn({ host }: Target, policies: readonly JudgedPolicy[]): string[] | undefined {
  const urls = policies.flatMap(({ settings }) => settings.auth?.forward?.signOutURL ?? []);
  const paths = urls.filter((url) => hostIn(url) === host).map((url) => /^.*?\/\/[^/?]+([^?]*)/.exec(url)?.[1] || "/");
  return paths.length > 0 ? paths : undefined;
}

/** The home page's URL. It has the visitor's scheme, and the port of `signInURL`, which is there for a node port. */
export function homeUrlOf({ ownership, signInURL = "" }: ForwardAuth): string | undefined {
  const [, port = ""] = /^https?:\/\/[^:/?]+(:\d+)/.exec(signInURL) ?? [];
  return ownership?.home && `//${ownership.home}${port}/`;
}

/** Where the root of this login host leads, unless visitors sign in at that root. */
export function homeUrlOn(target: Target, policies: readonly JudgedPolicy[]): string | undefined {
  const forwards = policies
    .filter((policy) => isLoginHost(target, policy))
    .flatMap(({ settings }) => settings.auth?.forward ?? []);
  const needsRoot = forwards.some(
    ({ signInURL = "", ownership }) => !/\/\/[^/?]+\/[^?]/.test(signInURL) || ownership?.home === target.host,
  );
  return needsRoot ? undefined : forwards.map(homeUrlOf).find(Boolean);
}

/** Reports a custom host outside the login host's domain. The login cookie cannot reach it, so nobody can sign in. */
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

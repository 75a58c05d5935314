/** The routes of the home pages, each of which a policy in POLICY_NAMESPACE names in `ownership.home`. */

import { type Key, keyOf, type Rules } from "../model/objects.ts";
import { hostIn } from "./policy/login.ts";
import { isNarrowed } from "./policy/merge.ts";
import { forwardAuthOf, type JudgedPolicy } from "./policy/policy.ts";
import { joinConfig, mainIdOf, type Route } from "./route.ts";
import { tokenOf } from "./sleep.ts";

export interface Homes {
  /** By host. No workload may have one of these hosts. */
  routes: ReadonlyMap<string, Route>;
  /** Why a policy that names a home has none, by the policy's key. */
  obstacles: ReadonlyMap<Key, string>;
}

export const homeOf = ({ source }: JudgedPolicy): string | undefined => forwardAuthOf(source)?.ownership?.home;

export const isHome = ({ config }: Route): boolean => config.answer === "home";

/** A home belongs to no workload, so its route goes by its policy. */
export const belongsToPolicy = ({ workload }: Route): boolean => workload.includes("/routepolicy/");

export function homesOf(clusterPolicies: readonly JudgedPolicy[], rules: Rules): Homes {
  const routes = new Map<string, Route>();
  const obstacles = new Map<Key, string>();
  const loginHosts = clusterPolicies.map(({ source }) => hostIn(forwardAuthOf(source)?.signInURL));
  const forAll = clusterPolicies.filter((policy) => !isNarrowed(policy));
  for (const policy of clusterPolicies) {
    const host = homeOf(policy);
    if (!host) continue;
    const rival =
      (loginHosts.includes(host) && `${host} is the login host. Give the home page a host of its own.`) ||
      (routes.has(host) && `${host} is the home of an older policy.`);
    const obstacle = rival || (!canAsk(rules) && "The home page needs FUNCTION_URL and CADDY_ADMIN_TOKEN.");
    if (obstacle) obstacles.set(keyOf(policy.source), obstacle);
    if (!rival) routes.set(host, routeTo(host, policy, forAll, rules));
  }
  return { routes, obstacles };
}

const canAsk = ({ functionUrl, caddyAdminToken }: Rules): boolean => Boolean(functionUrl && caddyAdminToken);

/**
 * Anyone who is signed in may enter, unless that policy denies them, or it or a policy for all hosts keeps their network out.
 * A home that cannot be served is closed and keeps its host, since our pages still link to it.
 */
function routeTo(host: string, own: JudgedPolicy, forAll: readonly JudgedPolicy[], rules: Rules): Route {
  const { source, settings } = own;
  const workload = `${source.namespace}/routepolicy/${source.name}`;
  const place = { id: mainIdOf(workload), host, workload, upstream: "" };
  const applying = [...forAll, own];
  if (applying.some(({ problem }) => problem) || !canAsk(rules)) return { ...place, config: { answer: "blocked" } };
  const allowCIDRs = applying.map((policy) => policy.settings.allowCIDRs).find(Boolean);
  const route: Route = {
    ...place,
    config: joinConfig({ answer: "home" }, { auth: settings.auth, allowCIDRs }),
    access: { owner: workload, users: [], groups: [], audience: "signed-in" },
  };
  return { ...route, token: tokenOf(route, source, rules) };
}

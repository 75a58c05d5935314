/**
 * Pod addresses are reused, and ownership goes by the host. If the function stopped working, an owner's requests and cookies
 * would in time reach another tenant's Pod. So each host table knows when the next resync is due. Soon after that it asks
 * for one, and STALE_AFTER later it closes the private hosts that lead to a Pod's address.
 */
import { ALL, namespaceOf } from "../model/objects.ts";
import type { Plan } from "./plan.ts";
import type { Route, RouteConfig, Routes } from "./route.ts";
import { unreadable } from "./state.ts";

/** When a table's rows should be confirmed next, in seconds since 1970. */
export interface ResyncDue {
  at: number;
  /** The earlier times of the namespaces that could not be read since then. `ALL`, if it is there, comes last. */
  unread: Record<string, number>;
}

/** Whether the table closes a route with this config at the deadline. It spares a port that is shared with `public`. */
export const canGoStale = ({ answer, auth, viaService, isLogin }: RouteConfig): boolean =>
  answer === "proxy" && !viaService && Boolean(auth?.forward ?? auth?.basic ?? isLogin);

/** The times to write along with these routes. The rows of a namespace that could not be read keep the time that they `held`. */
export function resyncDueFor(plan: Plan, at: number, routes: Routes, held: ResyncDue = { at, unread: {} }): ResyncDue {
  const isUnread = unreadable(plan.state, "workloads");
  if (isUnread(ALL)) return { at, unread: { ...held.unread, [ALL]: dueIn(ALL, held) } };
  const kept = plan.state.failures.length > 0 ? [...routes.values()].filter(({ config }) => canGoStale(config)) : [];
  const namespaces = kept.map(({ workload }) => namespaceOf(workload)).filter(isUnread);
  return { at, unread: Object.fromEntries(namespaces.map((namespace) => [namespace, dueIn(namespace, held)])) };
}

const dueIn = (namespace: string, { at, unread }: ResyncDue): number =>
  (Object.hasOwn(unread, namespace) ? unread[namespace] : unread[ALL]) ?? at;

/** Whether a table has closed this route by now. */
export const isStale = (
  route: Route,
  due: ResyncDue | undefined,
  staleAfter: number | undefined,
  now: number,
): boolean =>
  due !== undefined &&
  staleAfter !== undefined &&
  canGoStale(route.config) &&
  route.access?.audience !== "public" &&
  now / 1000 >= dueIn(namespaceOf(route.workload), due) + staleAfter;

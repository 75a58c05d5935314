/** Keeps a sync under other settings than the installed ones from taking away a route or a guard. */
import { keyOf } from "../plan/model.ts";
import { type Change, guardOf, type Routes } from "../plan/route.ts";
import { isAsleep, isReady } from "../sleep/group.ts";
import { type Context, lookAtCaddy, overrides } from "./context.ts";
import { takeSnapshot } from "./snapshot.ts";

/** Why the sync must not run. Fewer namespaces or a narrower selector are no reason, since the plan leaves the rest alone. */
export async function dangerIn(context: Context): Promise<string | undefined> {
  const { settings, installed, home } = context;
  // A new route has no old one to be compared with.
  if (installed === "unknown" && !settings.policyNamespace) {
    return `The installed settings cannot be read in namespace ${home}, so a route might lose the policies of POLICY_NAMESPACE. Name the installation with -n, get the right to read its ConfigMap, or give --policy-namespace`;
  }
  if (installed !== "unknown" && installed?.policyNamespace && overrides(context, ["policyNamespace"])) {
    return `The installed POLICY_NAMESPACE is ${installed.policyNamespace}, and routes would lose its policies`;
  }
  if (installed !== "unknown" && settings.partial) {
    const empty = (await lookAtCaddy(context)).looks.find(({ caddyState }) => caddyState?.empty);
    if (empty)
      return `Caddy ${empty.name} is empty, and would turn Ready with only some of its routes. Sync under the installed settings`;
  }
  if (!overrides(context, ["allowedDomains", "sleep"])) return undefined;

  const { replicas, results } = await takeSnapshot(context);
  const inUse = new Set(results.filter((one) => isReady(one) || isAsleep(one)).map((one) => keyOf(one.deployment)));
  const isLoss = ({ action, route }: Change, served: Routes): boolean =>
    action === "delete" ? inUse.has(route.deployment) : guardOf(served.get(route.id) ?? route) !== guardOf(route);
  const [lost] = replicas.flatMap(({ changes, caddyState: { routes = new Map() } = {} }) => [
    ...changes.filter((change) => isLoss(change, routes)).map(({ route }) => route),
    ...(settings.sleep ? [] : [...routes.values()].filter(({ config }) => config.sleep)),
  ]);
  return (
    lost &&
    `Under these settings, which may not be the installed ones, ${lost.host} would lose its route, its guard or its sleep`
  );
}

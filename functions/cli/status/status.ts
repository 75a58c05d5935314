import { parseReference, tidyHost } from "../../model/names.ts";
import { compare, isListed, keyOf, namespaceOf, referenceOf } from "../../model/objects.ts";
import { formatSelector } from "../../model/selector.ts";
import { customHosts } from "../../plan/claims.ts";
import { type PathResult, type Result, refusalsOf } from "../../plan/result.ts";
import { Checker } from "../checks/steps.ts";
import type { Context } from "../context.ts";
import type { Check, Printout } from "../output.ts";
import { takeSnapshot } from "../snapshot.ts";
import { countByState, type HostReport, reportsOf, type WorkloadReport } from "./report.ts";
import { sleepReports } from "./sleep.ts";
import { countsLine, detail, overview } from "./text.ts";

export async function status(context: Context, wanted: string | undefined): Promise<Printout> {
  const { name, path } = addressIn(wanted ?? "");
  const snapshot = await takeSnapshot(context);
  const found = { ...snapshot, results: snapshot.results.map((result) => withRefusedHost(result, name)) };
  const all = reportsOf(found, await sleepReports(context, found)).sort((a, b) => compare(keyOf(a), keyOf(b)));
  const checker = new Checker(context, found);
  const results = new Map(found.results.map((result) => [keyOf(result.workload), result]));
  const withSteps = (
    reports: WorkloadReport[],
    stepsOf: (result: Result) => Promise<Check[]>,
  ): Promise<WorkloadReport[]> =>
    Promise.all(
      reports.map(async (report) => {
        const result = results.get(keyOf(report));
        return { ...report, steps: result && (await stepsOf(result)) };
      }),
    );

  if (wanted === undefined) {
    const selected = all.filter(
      ({ problems }) => !["NotSelected", "Infrastructure"].includes(problems[0]?.reason ?? ""),
    );
    const workloads = await withSteps(selected, (result) => checker.summary(result));
    const replicas = found.replicas.map(({ name }) => name);
    // Routes that have outlived their workloads are listed too.
    const isNone = selected.every(({ hosts }) => hosts[0]?.state === "Orphaned");
    const counts = countByState(selected);
    const parts = [
      workloads.length > 0 && overview(workloads, replicas),
      isNone ? whyNone(all, context, found.errors) : countsLine(counts),
    ];
    const text = parts.filter(Boolean).join("\n\n");
    return { json: { deployments: workloads.map(toJson), counts, errors: found.errors }, text, errors: found.errors };
  }

  const home = found.plan.homes.get(name);
  if (home) {
    const text = `${name} is the home page of ${home.workload}. Caddy gets it from the function, which caddy-router doctor checks.`;
    return { json: { deployments: [], errors: found.errors }, text, errors: found.errors };
  }
  const named = all.filter((one) => isCalled(one, name));
  const workloads = await withSteps(named, (result) => {
    const prefix = prefixFor(result, name, path);
    const host = prefix ?? result.hosts.find(({ claim }) => claim.host === name) ?? result.hosts[0];
    return checker.checksFor(prefix?.target ?? result, host);
  });
  const errors = [...found.errors, ...errorsFor(name, path, workloads, context)];
  return { json: { deployments: workloads.map(toJson), errors }, text: workloads.map(detail).join("\n\n"), errors };
}

/** A name without a kind finds workloads of both kinds. */
function isCalled(report: WorkloadReport, wanted: string): boolean {
  const local = wanted.startsWith(`${report.namespace}/`) ? wanted.slice(report.namespace.length + 1) : wanted;
  return (
    local === report.name ||
    parseReference(local) === referenceOf(report) ||
    report.hosts.some(({ host }) => host === wanted)
  );
}

/** Parses `[NAMESPACE/][KIND/]NAME` or a URL. A dot before the first slash means a host, since a namespace has none. */
export function addressIn(wanted: string): { name: string; path: string } {
  const [, host, path = ""] = /^\s*(?:https?:\/\/|(?=[^/]*\.))([^/:?#]+)(?::\d+)?([^?#\s]*)/i.exec(wanted) ?? [];
  return { name: tidyHost(host ?? wanted), path };
}

/** A refused custom host has no claim. This adds one, so that `status HOST` finds the workload and the reason. */
function withRefusedHost(result: Result, host: string): Result {
  const { workload, hosts, refusals } = result;
  if (!customHosts(workload).includes(host) || hosts.some(({ claim }) => claim.host === host)) return result;
  const refusal = refusals.find(({ message }) => message.split(/[ "]/).includes(host)) ?? refusalsOf(result)[0];
  return { ...result, hosts: [...hosts, { claim: { id: "", host, workload, main: false }, refusal }] };
}

/** Returns the item with the longest prefix that the path starts with. */
const longestOf = <T>(items: readonly T[], prefixOf: (item: T) => string | undefined, path: string): T | undefined =>
  items
    .filter((item) => `${path}/`.startsWith(`${prefixOf(item)}/`))
    .sort((a, b) => compare(String(prefixOf(b)), String(prefixOf(a))))[0];

const prefixFor = ({ paths = [] }: Result, host: string, path: string): PathResult | undefined =>
  longestOf(
    paths.filter(({ claim }) => claim.host === host),
    ({ route }) => route.path,
    path,
  );

/** Renames the key `check` to `step` for the JSON output. */
const toJson = (report: WorkloadReport): object => ({
  ...report,
  steps: report.steps?.map(({ check, ...outcome }) => ({ step: check, ...outcome })),
});

function whyNone(all: readonly WorkloadReport[], { settings }: Context, errors: readonly string[]): string {
  const { labelSelector, namespaceSelector, namespaces } = settings;
  const outside = all.filter(({ problems }) => problems[0]?.reason === "NotSelected").length;
  const selectors = Object.entries({ LABEL_SELECTOR: labelSelector, NAMESPACE_SELECTOR: namespaceSelector ?? [] })
    .filter(([, selector]) => selector.length > 0)
    .map(([variable, selector]) => `${variable} (${formatSelector(selector)})`);
  if (outside > 0) return `No workload is selected: ${outside} found, all outside ${selectors.join(" or ")}.`;
  return errors.length > 0
    ? "No workloads found in what could be read."
    : `No workloads found in NAMESPACES (${namespaces.join(", ")}).`;
}

function errorsFor(name: string, path: string, workloads: readonly WorkloadReport[], { settings }: Context): string[] {
  if (workloads.length === 0) {
    const andStatefulSets = settings.statefulsets ? "" : ". StatefulSets count only with STATEFULSETS: true";
    return name.includes("/") && !parseReference(name) && !isListed(settings, namespaceOf(name))
      ? [`Namespace ${namespaceOf(name)} is not one of NAMESPACES. Add it, and apply the manifests again`]
      : [`No workload in ${settings.namespaces.join(", ")} has the name or host ${name}${andStatefulSets}`];
  }
  const placeIn = ({ hosts, paths = [] }: WorkloadReport): HostReport | undefined => {
    const prefix = longestOf(
      paths.filter(({ host }) => host === name),
      (one) => one.path,
      path,
    );
    return prefix ?? hosts.find(({ host }) => host === name) ?? hosts[0];
  };
  const routed = workloads.filter((one) => ["Routed", "Sleeping"].includes(placeIn(one)?.state ?? ""));
  if (routed.length === 0) {
    const hasPage = workloads.some((one) => placeIn(one)?.who);
    return [
      `${name}${path.replace(/\/$/, "")} ${hasPage ? "reaches no Pod, so Caddy answers with a page of ours" : "has no route"}`,
    ];
  }
  const broken = routed.flatMap(({ steps = [] }) => steps).find(({ result }) => result === "fail");
  if (broken?.check === "caddy")
    return ["Caddy is behind Kubernetes. Run caddy-router sync, and caddy-router doctor to see why"];
  return broken ? [`${name} has a route, but the step "${broken.check}" fails`] : [];
}

import { compare, isListed, keyOf, namespaceOf } from "../plan/model.ts";
import { tidyHost } from "../plan/names.ts";
import type { Context } from "./context.ts";
import { type Printout, paint, table } from "./output.ts";
import { sleepReporter } from "./sleep-report.ts";
import { type DeploymentReport, type HostReport, type Presence, reportsOf } from "./status-report.ts";
import { survey } from "./survey.ts";

export async function status(context: Context, wanted: string | undefined): Promise<Printout> {
  const found = await survey(context);
  const all = reportsOf(found, await sleepReporter(context, found.replicas)).sort((a, b) =>
    compare(keyOf(a), keyOf(b)),
  );
  if (wanted === undefined) {
    const deployments = all.filter(
      ({ problems }) => !["NotSelected", "Infrastructure"].includes(problems[0]?.reason ?? ""),
    );
    const text =
      deployments.length > 0
        ? overview(
            deployments,
            found.replicas.map(({ name }) => name),
          )
        : "No Deployments found.";
    return { json: { deployments, errors: found.errors }, text, errors: found.errors };
  }

  const name = tidyHost(wanted.replace(/^(\s*https?:\/\/[^/:]+).*/i, "$1"));
  const deployments = all.filter((one) => [one.name, keyOf(one), ...one.hosts.map(({ host }) => host)].includes(name));
  const errors = [...found.errors, ...shortcoming(name, deployments, context)];
  return { json: { deployments, errors }, text: deployments.map(detail).join("\n\n"), errors };
}

function shortcoming(name: string, deployments: readonly DeploymentReport[], { settings }: Context): string[] {
  if (deployments.length === 0) {
    return name.includes("/") && !isListed(settings, namespaceOf(name))
      ? [`Namespace ${namespaceOf(name)} is not one of NAMESPACES. Add it, and apply the manifests again`]
      : [`No Deployment in ${settings.namespaces.join(", ")} has the name or host ${name}`];
  }
  const asked = deployments.flatMap(({ hosts }) => hosts.find(({ host }) => host === name) ?? hosts.slice(0, 1));
  const routed = asked.filter(({ state }) => state === "Routed" || state === "Sleeping");
  if (routed.length === 0) return [`${name} has no route`];
  const behind = routed.some(({ replicas }) =>
    Object.values(replicas).some((state) => state === "Missing" || state === "Stale"),
  );
  return behind ? ["Caddy is behind Kubernetes. Run caddy-router sync, and caddy-router doctor to see why"] : [];
}

const paintState = (state: string): string => paint(state === "Routed" ? "good" : "doubtful", state);

const paintPresence = (presence: Presence | undefined): string =>
  presence === undefined || presence === "Absent" ? "-" : paint(presence === "InSync" ? "good" : "bad", presence);

function overview(deployments: readonly DeploymentReport[], replicas: readonly string[]): string {
  const rows = deployments.flatMap(({ namespace, name, hosts, problems }) => {
    const shown =
      hosts.length > 0
        ? hosts
        : [{ host: "-", upstream: "", state: problems[0]?.reason ?? "", replicas: {} as HostReport["replicas"] }];
    return shown.map((host) => [
      namespace,
      name,
      host.host,
      host.upstream || "-",
      paintState(host.state),
      ...replicas.map((replica) => paintPresence(host.replicas[replica])),
    ]);
  });
  return table([["NAMESPACE", "NAME", "HOST", "UPSTREAM", "STATE", ...replicas], ...rows]);
}

function detail(deployment: DeploymentReport): string {
  const hostRows = ({ host, upstream, state, replicas, who, policy }: HostReport): string[][] => [
    ["Host:", host],
    ["  State:", paintState(state)],
    ["  Upstream:", upstream || "-"],
    ...(who ? [["  Who:", who]] : []),
    ...Object.entries(replicas).map(([replica, presence]) => ["  Caddy:", `${paintPresence(presence)} on ${replica}`]),
    ...policy.map(({ setting, value, policy: from, level, enforced }) => [
      `  ${setting}:`,
      `${JSON.stringify(value)} from ${from} (${level} level${enforced ? ", enforced" : ""})`,
    ]),
  ];
  return table([
    ["Deployment:", keyOf(deployment)],
    ...deployment.hosts.flatMap(hostRows),
    ...(deployment.sleep ? [["Sleep:", deployment.sleep.detail]] : []),
    ...deployment.problems.flatMap(({ reason, message, fix }) => [
      ["Why:", `${reason}: ${message}`],
      ["Change:", fix],
    ]),
  ]);
}

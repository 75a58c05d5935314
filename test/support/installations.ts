import { split } from "../sandbox/objects.ts";
import { mustRun } from "../sandbox/processes.ts";
import { CLI, INLINE, type Sandbox } from "../sandbox/sandbox.ts";
import { ActivatorStandIn } from "../sandbox/stand-ins/activator.ts";
import { markFunctionReady } from "../sandbox/stand-ins/serving.ts";
import { until } from "../sandbox/waiting.ts";

/** Installs once more, in the namespace `caddy-NAME` and under `NAME.test`. */
export async function installAnother(sandbox: Sandbox, name: string, flags: string[]) {
  const { kube, plane, block, volumes, relay, kubelet } = sandbox;
  const namespace = `caddy-${name}`;
  const url = `http://127.0.0.1:${await block.freePort()}`;
  const own = ["-n", namespace, "--base-domain", `${name}.test`, "--function-url", url, "--allow-loopback-upstreams"];
  const settings = [...own, ...(INLINE ? ["--no-host-table"] : []), ...flags];
  await sandbox.namespace(namespace);
  await kube.create({
    kind: "Secret",
    metadata: { namespace, name: "caddy-router" },
    stringData: { CADDY_ADMIN_TOKEN: name },
  });
  const activator = sandbox.own(new ActivatorStandIn());
  const deployed = until(() => activator.environment.PORT !== undefined);
  relay.subscribers.set(namespace, (request) => deployed.then(() => activator.send(request)));
  await sandbox.kubectl(["apply", "-f", "-"], await mustRun(process.execPath, [CLI, "manifests", ...settings]));
  await activator.deploy(plane, block, volumes, namespace, url);
  await Promise.all([activator.wake(), markFunctionReady(kube, namespace), sandbox.eventingReady()]);
  const { caddy } = await until(
    () =>
      [...kubelet.running.values()].find(
        ({ pod, caddy, ready }) => pod.metadata.namespace === namespace && caddy && ready,
      ) ?? false,
  );
  return {
    url,
    activator,
    caddy,
    cli: (...args: string[]) => sandbox.cli(...args, "-n", namespace),
  };
}

/** The status of each installation's mark on an object, by the installation's namespace. */
export async function marksOn(sandbox: Sandbox, key: string, kind = "Deployment") {
  const { conditions = [] } = (await sandbox.kube.get(kind, ...split(key))).status ?? {};
  const marks = conditions.filter(({ type }) => type.endsWith(".gitspace.caddy/Managed"));
  return Object.fromEntries(marks.map(({ type, status }) => [type.split(".")[0], status]));
}

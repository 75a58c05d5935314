import { WRITTEN } from "../../functions/model/annotations.ts";
import type { Named } from "../../functions/model/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { inParallel, until } from "../sandbox/waiting.ts";
import { MARK } from "./cluster.ts";
import { nameAt, rightAnswer, timed } from "./measure.ts";
import { ms, row, seconds } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, PATIENT, replacePod, routedStatus, withoutEvents } from "./steps.ts";
import { deployWorkspace } from "./workspace.ts";

/** As many writes as the function makes at once. */
const WORKERS = 4;

/** A plain client takes the status off every Deployment, and a new instance of the function then writes it again. */
export const firstStart: Section = {
  name: "first-start",
  async atEachSize({ sandbox, size, namespaces }) {
    const { kube, activator } = sandbox;
    const names: Named[] = (await kube.list("Deployment"))
      .filter(({ metadata }) => namespaces.includes(metadata.namespace) && metadata.annotations?.[WRITTEN.url])
      .map(({ metadata: { namespace, name } }) => ({ namespace, name }));
    const plainMs = await withoutEvents(sandbox, async () => {
      await activator.scaleToZero();
      const took = await timed(() => inParallel(names, WORKERS, (one) => removeStatus(sandbox, one)));
      await replacePod(sandbox, nameAt(0));
      return took;
    });

    const newcomer = `newcomer-${size}`;
    await withoutEvents(sandbox, async () => {
      await deployWorkspace(sandbox, newcomer, { held: true });
      await sandbox.pod(newcomer);
      await sandbox.quiet();
    });
    const written = new Set<string>();
    const onEvent = (_type, { metadata }) => metadata.annotations?.[WRITTEN.url] && written.add(metadata.uid);
    const watching = new AbortController();
    await kube.watch("Deployment", { signal: watching.signal, onEvent });
    const oursMs = await timed(async () => {
      await catchUp(sandbox);
      await until(() => written.size > names.length / 10, PATIENT);
      const pod = await sandbox.pod(newcomer);
      const [routeMs, statusMs] = await Promise.all([
        timed(() => rightAnswer(sandbox.caddy.url, newcomer, pod.name)),
        timed(() => routedStatus(sandbox, newcomer)),
        pod.setReady(true),
      ]);
      row("During a first start, a new Pod", `its route after ${ms(routeMs)}, and its status after ${ms(statusMs)}`);
      await until(() => written.size > names.length, PATIENT);
    });
    watching.abort();
    row("All have their status after", `${seconds(oursMs)}, ${(oursMs / plainMs).toFixed(2)}x a plain client's time`);
    await sandbox.quiet();
  },
};

function removeStatus({ kube }: Sandbox, { namespace, name }: Named) {
  const annotations = Object.fromEntries(Object.values(WRITTEN).map((key) => [key, null]));
  const patch = { metadata: { annotations }, status: { conditions: [{ type: MARK.type, $patch: "delete" }] } };
  return kube.patch("Deployment", namespace, `${name}/status`, patch, "application/strategic-merge-patch+json");
}

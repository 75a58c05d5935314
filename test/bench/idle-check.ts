import { Agent } from "node:http";
import { inParallel, range, until } from "../sandbox/waiting.ts";
import { applyPolicy } from "../support/login.ts";
import { median, nameAt } from "./measure.ts";
import { mb, ms, row } from "./report.ts";
import type { Section } from "./section.ts";
import { catchUp, PATIENT, withoutEvents } from "./steps.ts";

/** What a workspace leaves in Caddy's hour of memory when it is busy half of the time, and sleeps after 30 minutes. */
const MARKS_EACH = 9;
const BUCKET_MS = 2_000;

/** Every Deployment has a sleep policy and recent activity. Each check is made by an instance that its ping started. */
export const idleCheck: Section = {
  name: "idle-check",
  async atEachSize(cluster, { roundsAt, tiny }) {
    const { sandbox, size } = cluster;
    const { kube, activator } = sandbox;
    await cluster.allowSleep();
    const setAfter = async (after: string) => {
      for (const namespace of cluster.namespaces)
        await kube.patch("RoutePolicy", namespace, "sleep", { spec: { sleep: { after } } });
      await until(async () => (await sandbox.cli("sync")).code === 0, PATIENT);
    };

    await withoutEvents(sandbox, async () => {
      for (const namespace of cluster.namespaces)
        await applyPolicy(sandbox, namespace, "sleep", { sleep: { after: "10s" } });
      await activator.scaleToZero();
      // No ping comes while the buckets are short, so nothing sleeps. `sync` waits until each clock has started.
      await setAfter("10s");
      const agent = new Agent({ keepAlive: true });
      for (const _ of range(tiny ? 1 : MARKS_EACH)) {
        await inParallel(range(size), 8, (index) => sandbox.request(`${nameAt(index)}.example.com`, { agent }));
        const bucket = Math.floor(Date.now() / BUCKET_MS);
        await until(() => Math.floor(Date.now() / BUCKET_MS) > bucket);
      }
      await setAfter("30m");

      const [times, peaks] = [[], []];
      for (const _ of range(roundsAt(size))) {
        await catchUp(sandbox);
        const { text } = await activator.send({ method: "GET", path: "/metrics" });
        const [sum, count] = ["sum", "count"].map((part) =>
          Number(new RegExp(`idle_check_duration_seconds_${part}.outcome="done". (.*)`).exec(text)[1]),
        );
        times.push((1000 * sum) / count);
        peaks.push(activator.process.peakRssMb());
        await activator.scaleToZero();
      }
      row("An idle check", `${ms(median(times))}; its instance's peak RSS is ${mb(Math.max(...peaks))}`);
      for (const namespace of cluster.namespaces) await kube.delete("RoutePolicy", namespace, "sleep");
    });
  },
};

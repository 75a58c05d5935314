import { sum } from "./measure.ts";
import { mb, row } from "./report.ts";
import type { Section } from "./section.ts";

/** The peak of the instance that started cold at this size, and then lived through the sections before this one. */
export const memory: Section = {
  name: "memory",
  async atEachSize(cluster) {
    const { us, traefik } = await cluster.contenders();
    for (const { name, controller } of [us, traefik]) row(`Peak RSS: ${name}`, mb(controller().peakRssMb()));
    row("Peak RSS: the proxy and its table", mb(sum(us.caddy.processes.map((one) => one.peakRssMb()))));
  },
};

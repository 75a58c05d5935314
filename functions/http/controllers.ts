import { type Dependencies, RoutingLoop } from "../routing/loop.ts";
import { StatusWriter } from "../routing/status.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import { within } from "../runtime/time.ts";
import { SleepController } from "../sleep/controller.ts";

/** The routing loop, and the two that subscribe to it. They last for as long as their settings do. */
export interface Controllers {
  routing: RoutingLoop;
  status: StatusWriter;
  sleep: SleepController;
}

export function startControllers(dependencies: Dependencies): Controllers {
  const routing = new RoutingLoop(dependencies);
  return {
    routing,
    status: new StatusWriter(dependencies, routing),
    sleep: new SleepController(dependencies, routing),
  };
}

/** Finishes what is under way, gives the writes to Kubernetes that are still queued this long, and then cancels all. */
export async function closeControllers({ routing, status, sleep }: Controllers, writesWaitMs = 0): Promise<void> {
  await within(EVENT_DEADLINE_MS, sleep.finish(writesWaitMs));
  await routing.drain();
  await status.flush(writesWaitMs);
  routing.close();
}

import { Controller, type Dependencies } from "../routing/loop.ts";
import type { Outcome, Request } from "../routing/request.ts";
import { EVENT_DEADLINE_MS } from "../runtime/limits.ts";
import { now, within } from "../runtime/time.ts";
import { SleepController } from "../sleep/controller.ts";

/** The function's two controllers, over one cache. They last as long as their settings do. */
export class Controllers {
  readonly routing: Controller;
  readonly sleep: SleepController;

  constructor(dependencies: Dependencies) {
    this.routing = new Controller(dependencies);
    this.sleep = new SleepController(dependencies, this.routing);
  }

  /** An idle check that outlasts the deadline goes on, and fails no ping. */
  async handle(request: Request): Promise<Outcome> {
    const deadline = now() + EVENT_DEADLINE_MS;
    const outcome = await this.routing.handle(request);
    if (request.type === "ping") await within(deadline - now(), this.sleep.onPing());
    return outcome;
  }

  async close(writesWaitMs = 0): Promise<void> {
    await within(EVENT_DEADLINE_MS, this.sleep.finish(writesWaitMs));
    await this.routing.close(writesWaitMs);
  }
}

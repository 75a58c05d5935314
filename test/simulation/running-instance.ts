import { subjectOf } from "../../functions/http/subject.ts";
import type { Send } from "../../functions/runtime/http.ts";
import { type ProcessName, processAt } from "./fake-caddy.ts";
import { type Instance, startInstance } from "./instance.ts";
import type { Network } from "./network.ts";
import type { Referee, Sender } from "./referee.ts";

export interface Surroundings {
  environment: Record<string, string>;
  kubernetes: Send;
  network: Network;
  referee: Referee;
  /** Asked before a write that follows one to the other process. If it says so, the write is never sent. */
  crashesBefore(process: ProcessName): boolean;
}

/** An instance on the simulated network, which can crash. */
export class RunningInstance implements Sender {
  retired = false;
  crashed = false;

  readonly #surroundings: Surroundings;
  readonly #instance: Instance;
  /** The ETags of its writes that timed out. */
  readonly #unconfirmed = new Set<string>();
  #lastWritten: ProcessName | undefined;

  constructor(surroundings: Surroundings) {
    const { environment, kubernetes } = surroundings;
    const whileAlive =
      (send: Send): Send =>
      (request) =>
        this.crashed ? Promise.reject(new Error("crashed")) : send(request);
    this.#surroundings = surroundings;
    this.#instance = startInstance(environment, whileAlive(kubernetes), whileAlive(this.#toCaddy));
  }

  /** Resolves to whether the answer is 2xx. Without an event, the request comes from an empty Caddy. */
  async handle(event?: { type: string; data?: object }) {
    const subject = event ? subjectOf(event as never, this.#instance.routing.settings) : ({ type: "fill" } as const);
    const isDone = subject.type === "ignored" || (await this.#instance.handle(subject)).failures.length === 0;
    return isDone && !this.crashed;
  }

  close() {
    return this.#instance.close();
  }

  readonly #toCaddy: Send = async (request) => {
    const { network, referee, crashesBefore } = this.#surroundings;
    const [process, etag] = [processAt(request.path), request.headers["if-match"]];
    const isWrite = request.method === "PATCH";
    if (isWrite && this.#lastWritten && process !== this.#lastWritten && crashesBefore(process)) {
      this.crashed = true;
      void this.close();
      throw new Error("crashed");
    }
    const call = { request, sender: this, fences: this.#unconfirmed.has(etag) };
    try {
      const answer = await network.toCaddy(() => referee.answer(call))(request);
      if (isWrite && answer.statusCode === 200) this.#lastWritten = process;
      return answer;
    } catch (error) {
      if (etag) this.#unconfirmed.add(etag);
      throw error;
    }
  };
}

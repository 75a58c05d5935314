import type { IncomingMessage } from "node:http";
import { MAX_BODY_BYTES, MAX_BUFFERED_BYTES, MAX_WAITING_EVENTS } from "../runtime/limits.ts";
import { Refused } from "./refused.ts";

const tooLarge = (): Refused => new Refused(413, `The body is over the limit of ${MAX_BODY_BYTES / 2 ** 20} MiB`);

/** Keeps a flood of events from costing more than a fixed amount of memory. */
export class Intake {
  #waiting = 0;
  #buffered = 0;

  async admit<T>(work: () => Promise<T>): Promise<T> {
    if (this.#waiting >= MAX_WAITING_EVENTS) throw new Refused(503, `${MAX_WAITING_EVENTS} events are waiting already`);
    this.#waiting++;
    try {
      return await work();
    } finally {
      this.#waiting--;
    }
  }

  /** What is left of a refused body is read and dropped, so that the sender gets to see the answer. */
  async readBody(request: IncomingMessage): Promise<Buffer> {
    if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) throw tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    try {
      for await (const chunk of request.iterator({ destroyOnReturn: false })) {
        size += chunk.length;
        this.#buffered += chunk.length;
        if (size > MAX_BODY_BYTES) throw tooLarge();
        if (this.#buffered > MAX_BUFFERED_BYTES) throw new Refused(503, "Too many large events are arriving at once");
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    } catch (error) {
      throw error instanceof Refused ? error : new Refused(400, "The body broke off");
    } finally {
      this.#buffered -= size;
      request.resume();
    }
  }
}

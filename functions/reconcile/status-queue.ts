import type { Key } from "../plan/model.ts";
import { includes, type Scope } from "../plan/scope.ts";
import { messageOf } from "../runtime/errors.ts";

const WORKERS = 4;
const HOLD_MS = 1_000;

export interface StatusWrite {
  /** Tells objects apart. For a Deployment it is its key. */
  id: string;
  key: Key;
  /** So likely to be overtaken that, while routes are changing, only a resync waits for it. */
  passing?: boolean;
  write(): Promise<void>;
}

interface Job extends StatusWrite {
  /** Resolves to the cause if the write failed. */
  done: Promise<string | undefined>;
  finish(failure: string | undefined): void;
}

/** Writes status beside the passes, so that it never delays a route. For each object only the latest is written. */
export class StatusQueue {
  readonly #queued = new Map<string, Job>();
  readonly #running = new Map<string, Job>();
  /** The jobs that an event is waiting for. */
  readonly #urgent = new Set<string>();
  #hold: NodeJS.Timeout | undefined;
  readonly #onFailure: (key: Key, message: string) => void;

  constructor(onFailure: (key: Key, message: string) => void) {
    this.#onFailure = onFailure;
  }

  has(id: string): boolean {
    return this.#queued.has(id) || this.#running.has(id);
  }

  add(latest: StatusWrite): void {
    const queued = this.#queued.get(latest.id);
    if (queued) {
      Object.assign(queued, latest);
      return;
    }
    let finish: Job["finish"] = () => {};
    const done = new Promise<string | undefined>((resolve) => {
      finish = resolve;
    });
    this.#queued.set(latest.id, { ...latest, done, finish });
    this.#startNext();
  }

  /** Routes are changing: for a moment, only what an event waits for is written. */
  hold(): void {
    clearTimeout(this.#hold);
    this.#hold = setTimeout(() => {
      this.#hold = undefined;
      this.#startNext();
    }, HOLD_MS).unref();
  }

  /** Waits for the writes within a scope, and resolves to the causes of those that failed. */
  async flush(scope: Scope): Promise<string[]> {
    const waits: Array<Job["done"]> = [];
    for (const job of this.#running.values()) if (includes(scope, job.key)) waits.push(job.done);
    for (const id of scope.namespaces.size > 0 ? this.#queued.keys() : scope.keys) {
      const job = this.#queued.get(id);
      if (!job || !includes(scope, job.key) || (job.passing && this.#hold && scope.keys.has(id))) continue;
      waits.push(job.done);
      this.#urgent.add(id);
    }
    this.#startNext();
    return (await Promise.all(waits)).filter((failure) => failure !== undefined);
  }

  #startNext(): void {
    for (const ids of [this.#urgent, this.#hold ? [] : this.#queued.keys()]) {
      for (const id of ids) {
        if (this.#running.size >= WORKERS) return;
        const job = this.#queued.get(id);
        if (job && !this.#running.has(id)) void this.#run(id, job);
      }
    }
  }

  async #run(id: string, job: Job): Promise<void> {
    this.#queued.delete(id);
    this.#urgent.delete(id);
    this.#running.set(id, job);
    const failure = await job.write().then(() => undefined, messageOf);
    if (failure !== undefined) this.#onFailure(job.key, failure);
    this.#running.delete(id);
    job.finish(failure);
    this.#startNext();
  }
}

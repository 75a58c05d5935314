import type { Key } from "../plan/model.ts";
import { includes, type Scope } from "../plan/scope.ts";
import { messageOf } from "../runtime/errors.ts";

const WORKERS = 4;

interface Job {
  key: Key;
  write(): Promise<void>;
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
  readonly #onFailure: (key: Key, message: string) => void;

  constructor(onFailure: (key: Key, message: string) => void) {
    this.#onFailure = onFailure;
  }

  has(uid: string): boolean {
    return this.#queued.has(uid) || this.#running.has(uid);
  }

  add(uid: string, key: Key, write: () => Promise<void>): void {
    const queued = this.#queued.get(uid);
    if (queued) {
      queued.write = write;
      return;
    }
    let finish: Job["finish"] = () => {};
    const done = new Promise<string | undefined>((resolve) => {
      finish = resolve;
    });
    this.#queued.set(uid, { key, write, done, finish });
    this.#startNext();
  }

  /** Waits for the writes within a scope, and resolves to the causes of those that failed. */
  async flush(scope: Scope): Promise<string[]> {
    const waits: Array<Job["done"]> = [];
    for (const job of this.#running.values()) if (includes(scope, job.key)) waits.push(job.done);
    for (const [uid, job] of this.#queued) {
      if (!includes(scope, job.key)) continue;
      waits.push(job.done);
      if (scope.keys.has(job.key)) this.#urgent.add(uid);
    }
    return (await Promise.all(waits)).filter((failure) => failure !== undefined);
  }

  #startNext(): void {
    for (const uids of [this.#urgent, this.#queued.keys()]) {
      for (const uid of uids) {
        if (this.#running.size >= WORKERS) return;
        const job = this.#queued.get(uid);
        if (job && !this.#running.has(uid)) void this.#run(uid, job);
      }
    }
  }

  async #run(uid: string, job: Job): Promise<void> {
    this.#queued.delete(uid);
    this.#urgent.delete(uid);
    this.#running.set(uid, job);
    const failure = await job.write().then(() => undefined, messageOf);
    if (failure !== undefined) this.#onFailure(job.key, failure);
    this.#running.delete(uid);
    job.finish(failure);
    this.#startNext();
  }
}

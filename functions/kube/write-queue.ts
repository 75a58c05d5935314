import { keyOf, type Named } from "../model/objects.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { Condition, delay, Retries } from "../runtime/time.ts";
import { hasStatus } from "./client.ts";

const WORKERS = 4;

interface Job {
  object: Named;
  write(): Promise<unknown>;
  delayMs?: number;
}

/**
 * Writes to Kubernetes in the background. Jobs with one key run one at a time, and only the latest is retried. Namespaces take
 * turns, and in each the newest job goes first, so that a backlog of thousands does not delay the next change.
 */
export class WriteQueue {
  readonly #log: Log;
  readonly #signal: AbortSignal;
  /** The latest job for each key, until it is done. */
  readonly #latest = new Map<string, Job>();
  readonly #due = new Set<string>();
  /** A stack of keys for each namespace, in the order of their turns. A key counts only while it is due. */
  readonly #stacks = new Map<string, string[]>();
  readonly #running = new Set<string>();
  readonly #retries: Retries;
  readonly #progress = new Condition();

  constructor(log: Log, signal: AbortSignal) {
    this.#log = log;
    this.#signal = signal;
    this.#retries = new Retries(500, 10_000, signal);
  }

  /** Replaces the job that waits under this key. Passing no job cancels it. */
  set(key: string, job: Job | undefined): void {
    if (!job) return void this.#latest.delete(key);
    const enqueue = (): unknown => this.#latest.get(key) === job && this.#enqueue(key);
    this.#latest.set(key, job);
    if (job.delayMs) delay(job.delayMs, this.#signal).then(enqueue, () => {});
    else enqueue();
  }

  /** Starts the writes that are waiting, and resolves when each has had a try, or after this long. */
  async flush(timeoutMs: number): Promise<void> {
    for (const key of this.#latest.keys()) if (!this.#due.has(key)) this.#enqueue(key);
    await this.#progress.wait(() => this.#due.size + this.#running.size === 0, timeoutMs);
  }

  #enqueue(key: string): void {
    const namespace = this.#latest.get(key)?.object.namespace;
    if (namespace === undefined) return void this.#due.delete(key);
    this.#due.add(key);
    if (!this.#stacks.get(namespace)?.push(key)) this.#stacks.set(namespace, [key]);
    this.#startNext();
  }

  #startNext(): void {
    for (const [namespace, stack] of this.#stacks) {
      if (this.#running.size >= WORKERS) return;
      const key = stack.pop() as string;
      this.#stacks.delete(namespace);
      if (stack.length > 0) this.#stacks.set(namespace, stack);
      // A key that is running stays due, and is stacked again when that write ends.
      const job = !this.#running.has(key) && this.#due.delete(key) && this.#latest.get(key);
      if (job) void this.#run(key, job);
    }
    this.#progress.notify();
  }

  async #run(key: string, job: Job): Promise<void> {
    this.#running.add(key);
    const error = await job.write().then(
      () => undefined,
      (error: unknown) => error,
    );
    if (this.#signal.aborted) return;
    this.#running.delete(key);
    if (error && !hasStatus(error, 404, 409)) this.#log.warn({ object: keyOf(job.object) }, messageOf(error));
    // Do not retry if the object is gone or replaced, or if RBAC, a webhook or a size limit refuses the write.
    const isFinal = !error || hasStatus(error, 400, 403, 404, 409, 413, 422);
    if (isFinal && this.#latest.get(key) === job) this.#latest.delete(key);
    if (isFinal) this.#retries.forget(key);
    else this.#retries.schedule(key, () => this.#enqueue(key));
    if (this.#due.has(key)) this.#enqueue(key);
    this.#startNext();
  }
}

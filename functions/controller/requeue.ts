import { backoff, sleep } from "../runtime/time.ts";

/** Tries again, with backoff, for as long as something is still failing. */
export class Requeue {
  readonly #retry: (forRequest: boolean) => Promise<void>;
  readonly #isFailing: () => boolean;
  readonly #signal: AbortSignal;
  #running = false;
  #forRequest = false;

  constructor(isFailing: () => boolean, retry: (forRequest: boolean) => Promise<void>, signal: AbortSignal) {
    this.#isFailing = isFailing;
    this.#retry = retry;
    this.#signal = signal;
  }

  /** `forRequest`: a request has been answered while this was failing, so the retries do its work. */
  ifFailing(forRequest: boolean): void {
    if (!this.#isFailing()) return;
    this.#forRequest ||= forRequest;
    if (!this.#running) void this.#run();
  }

  async #run(): Promise<void> {
    this.#running = true;
    for (let attempt = 0; this.#isFailing() && !this.#signal.aborted; attempt++) {
      await sleep(backoff(attempt, 250, 5_000), this.#signal)
        .then(() => this.#retry(this.#forRequest))
        .catch(() => {});
    }
    this.#running = false;
    this.#forRequest = false;
  }
}

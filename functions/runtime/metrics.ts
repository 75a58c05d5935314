import type { Gauges, Instruments, Sample } from "./instruments.ts";

const LOAD_AFTER = 200;

/** Loads prom-client at the first scrape, or once samples pile up, so that a cold start does not pay for it. */
export class Metrics {
  #instruments: Instruments | undefined;
  #loading: Promise<Instruments> | undefined;
  readonly #early: Sample[] = [];

  record(sample: Sample): void {
    if (this.#instruments) this.#instruments.record(sample);
    else if (this.#early.push(sample) === LOAD_AFTER) void this.#load();
  }

  async scrape(gauges: Gauges): Promise<{ contentType: string; text: string }> {
    return (await this.#load()).scrape(gauges);
  }

  #load(): Promise<Instruments> {
    this.#loading ??= import("./instruments.ts").then(({ createInstruments }) => {
      this.#instruments = createInstruments();
      for (const sample of this.#early.splice(0)) this.#instruments.record(sample);
      return this.#instruments;
    });
    return this.#loading;
  }
}

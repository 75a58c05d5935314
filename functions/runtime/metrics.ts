import type { Instruments } from "./instruments.ts";

type Recording = (instruments: Instruments) => void;

const LOAD_AFTER = 200;

/** Loads prom-client at the first scrape, or once recordings pile up, so that a cold start does not pay for it. */
export class Metrics {
  #instruments: Instruments | undefined;
  #loading: Promise<Instruments> | undefined;
  #early: Recording[] = [];

  record(recording: Recording): void {
    if (this.#instruments) recording(this.#instruments);
    else if (this.#early.push(recording) === LOAD_AFTER) void this.#load();
  }

  /** `gauges` sets the values that are worked out only when asked for. */
  async scrape(gauges: Recording): Promise<{ contentType: string; text: string }> {
    const instruments = await this.#load();
    gauges(instruments);
    return { contentType: instruments.registry.contentType, text: await instruments.registry.metrics() };
  }

  #load(): Promise<Instruments> {
    this.#loading ??= import("./instruments.ts").then(({ createInstruments }) => {
      const instruments = createInstruments();
      for (const recording of this.#early.splice(0)) recording(instruments);
      this.#instruments = instruments;
      return instruments;
    });
    return this.#loading;
  }
}

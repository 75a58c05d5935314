import { Agent } from "node:http";
import { call } from "../sandbox/http.ts";
import { until } from "../sandbox/waiting.ts";

export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1) + 0.5)];
export const median = (values: number[]) => quantile(values, 0.5);

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** How much the values rise from one to the next, by least squares. */
export function slope(values: number[]) {
  const offsets = values.map((_, index) => index - (values.length - 1) / 2);
  return sum(values.map((value, index) => value * offsets[index])) / sum(offsets.map((offset) => offset ** 2));
}

export async function timed(work: () => Promise<unknown>) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export const hostOf = (name: string) => `${name}.example.com`;

const agent = new Agent({ keepAlive: true });

export const podBehind = async (url: string, name: string) =>
  (await call(url, { agent, headers: { host: hostOf(name) } })).headers["x-pod"];

/** Asks a proxy every 5 ms until the host is answered by this Pod. */
export const rightAnswer = (url: string, name: string, pod: string) =>
  until(async () => (await podBehind(url, name)) === pod, { everyMs: 5, timeoutMs: 300_000 });

export const nameAt = (index: number) => `ws-${String(index).padStart(5, "0")}`;

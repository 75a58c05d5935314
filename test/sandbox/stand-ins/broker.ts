import { setTimeout as sleep } from "node:timers/promises";
import { call } from "../http.ts";
import type { SentEvent } from "./sources.ts";

export type Subscriber = (request: {
  headers: Record<string, string>;
  body?: string;
  timeout?: number;
}) => ReturnType<typeof call>;

const milliseconds = (duration = "PT0S") => 1000 * Number(/^PT([\d.]+)S$/.exec(duration)[1]);

export const passes = ({ filters = [] }, event: SentEvent) =>
  filters.every(
    ({ exact = {}, prefix = {}, any = [{}] }) =>
      Object.entries(exact).every(([name, value]) => event.attributes[name] === value) &&
      Object.entries<string>(prefix).every(([name, value]) => event.attributes[name]?.startsWith(value)) &&
      any.some((filter) => Object.keys(filter).length === 0 || passes({ filters: [filter] }, event)),
  );

/** An event in binary mode, as it leaves a Broker. */
export function viaBroker({ attributes, body }: SentEvent) {
  const now = new Date().toISOString();
  const all = { specversion: "1.0", time: now, knativearrivaltime: now, ...attributes };
  const headers = Object.fromEntries(Object.entries(all).map(([name, value]) => [`ce-${name}`, value]));
  return { headers: { ...headers, ...(body && { "content-type": "application/json" }) }, body };
}

/** 0 is no answer. A 2xx with a body that is no CloudEvent counts as a failure. */
const statusOf = (answer: ReturnType<Subscriber>) =>
  answer.then(
    ({ status, text, headers }) => (status < 300 && text !== "" && !headers["ce-id"] ? 502 : status),
    () => 0,
  );

const isRetried = (status: number) => status >= 500 || [0, 404, 408, 409, 429].includes(status);

/** Stands in for the delivery of a Trigger, or of a source that has no `broker`. Resolves to the status of each try. */
export async function deliver(
  event: SentEvent,
  { delivery = {}, broker = undefined },
  subscriber: Subscriber,
  signal: AbortSignal,
) {
  const { retry = 0, backoffPolicy, backoffDelay, timeout, deadLetterSink } = delivery as Record<string, never>;
  const request = { ...viaBroker(event), timeout: milliseconds(timeout) };
  if (!broker) delete request.headers["ce-knativearrivaltime"];
  const statuses = [await statusOf(subscriber(request))];
  for (let attempt = 1; attempt <= retry && isRetried(statuses.at(-1)); attempt++) {
    const factor = { exponential: 2 ** (attempt - 1), linear: attempt }[backoffPolicy] ?? 0;
    await sleep(factor * milliseconds(backoffDelay), undefined, { signal }).catch(() => {});
    if (signal.aborted) return statuses;
    statuses.push(await statusOf(subscriber(request)));
  }
  const { uri }: { uri?: string } = deadLetterSink ?? {};
  const undelivered = statuses.at(-1) === 0 || statuses.at(-1) >= 300;
  if (undelivered && uri?.startsWith("http://127.")) await call(uri, { method: "POST", ...request }).catch(() => {});
  return statuses;
}

import assert from "node:assert/strict";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { sum } from "./measure.ts";

/** The stock Caddyfile keeps the Admin API's requests out of the log, and `reloadMs` needs them. */
export async function logAdminRequests(caddy: CaddyProcess) {
  for (const one of new Set([caddy, caddy.rows])) {
    const { status } = await one.admin("POST", "/config/logging/logs/default", { level: "INFO" });
    assert.equal(status, 200);
  }
}

/**
 * How long the proxy and its table spent reloading between two moments, in epoch milliseconds, by their own logs.
 *
 * A reload begins when the Admin API logs a write, which it does before it reads the body. It ends when Caddy starts
 * to shut the old servers down: the new ones listen by then, and what remains is cleanup that no visitor waits for.
 */
export function reloadMs(caddy: CaddyProcess, from: number, to: number) {
  const reloads = caddy.processes.flatMap(({ lines }) => reloadsIn(lines, from, to));
  return reloads.length > 0 ? sum(reloads) : undefined;
}

function reloadsIn(lines: string[], from: number, to: number) {
  const entries = lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  const reloads: number[] = [];
  let began: number | undefined;
  for (const { ts, logger, msg, method } of entries) {
    const at = ts * 1000;
    if (logger === "admin.api" && msg === "received request" && method !== "GET" && at >= from && at < to) began ??= at;
    if (began === undefined || !msg.startsWith("servers shutting down")) continue;
    reloads.push(Math.min(at, to) - began);
    began = undefined;
  }
  return reloads;
}

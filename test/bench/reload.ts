import assert from "node:assert/strict";
import type { CaddyProcess } from "../sandbox/caddy.ts";

/** The stock Caddyfile keeps the Admin API's requests out of the log, and `reloadMs` needs them. */
export async function logAdminRequests(caddy: CaddyProcess) {
  const { status } = await caddy.admin("POST", "/config/logging/logs/default", { level: "INFO" });
  assert.equal(status, 200);
}

/**
 * How long Caddy spent reloading between two moments, in epoch milliseconds, by the timestamps in its own log.
 *
 * A reload begins when the Admin API logs a write, which it does before it reads the body. It ends when Caddy starts
 * to shut the old servers down: the new ones listen by then, and what remains is cleanup that no visitor waits for.
 */
export function reloadMs(caddy: CaddyProcess, from: number, to: number) {
  const entries = caddy.process.lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  const reloads: number[] = [];
  let began: number | undefined;
  for (const { ts, logger, msg, method } of entries) {
    const at = ts * 1000;
    if (logger === "admin.api" && msg === "received request" && method !== "GET" && at >= from && at < to) began ??= at;
    if (began === undefined || !msg.startsWith("servers shutting down")) continue;
    reloads.push(Math.min(at, to) - began);
    began = undefined;
  }
  return reloads.length > 0 ? reloads.reduce((sum, took) => sum + took) : undefined;
}

import assert from "node:assert/strict";
import type { CaddyProcess } from "../sandbox/caddy.ts";
import { call } from "../sandbox/http.ts";
import { INLINE, type Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";

/** The options of tests that are about the table itself. */
export const needsTable = { skip: INLINE && "These are about the host table" };

export const adminPortOf = (caddy: CaddyProcess) => `http://${new URL(caddy.url).hostname}:2020`;

/** A call to the Pod's admin port, with the token. */
export async function onAdminPort(sandbox: Sandbox, path: string, options = {}, caddy = sandbox.caddy) {
  const headers = { authorization: `Bearer ${sandbox.token}`, "content-type": "application/json" };
  const { status, text } = await call(adminPortOf(caddy) + path, { headers, ...options });
  return { status, json: text ? JSON.parse(text) : undefined };
}

export const usesTable = async (caddy: CaddyProcess) =>
  (await caddy.admin("GET", "/id/caddy-router:lookup")).status === 200;

export const becomesReady = ({ kubelet }: Sandbox, caddy: CaddyProcess, ready: boolean) =>
  until(() => assert.equal([...kubelet.running.values()].find((one) => one.caddy === caddy).ready, ready));

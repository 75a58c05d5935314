import assert from "node:assert/strict";
import { test } from "node:test";
import { podProxy } from "../../functions/render/pod-proxy.ts";

/** Forward auth, the lifetime that a host table gives each socket, and the one that Caddy is told. */
const CASES: Array<[object, string | undefined, string | undefined]> = [
  [{ ownership: {} }, "24h", "15m"],
  [{ ownership: {} }, undefined, "15m"],
  [{ ownership: {} }, "5m", "5m"],
  [{ ownership: {}, recheck: 86_400 }, "1h", "86400s"],
  [{}, "24h", "24h"],
  [{}, undefined, undefined],
];

for (const [forward, streamTimeout, expected] of CASES) {
  test(`under ${JSON.stringify(forward)} and a lifetime of ${streamTimeout}, a socket lasts ${expected}`, () => {
    const policy = { auth: { forward: { copyHeaders: [], ...forward } } };
    if ("ownership" in forward) Object.assign(forward.ownership, { userHeader: "User", groupsHeader: "Groups" });
    const options = { streamCloseDelay: "24h", streamTimeout, protocols: [] };
    assert.equal(podProxy(policy as never, options, {}).stream_timeout, expected);
  });
}

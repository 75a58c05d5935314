import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { Intake } from "../../functions/http/server.ts";
import { range } from "../sandbox/waiting.ts";

test("bodies that are still arriving share one budget, and are refused past it", async () => {
  const intake = new Intake();
  const requests = range(9).map(() => Object.assign(new PassThrough(), { headers: {} }));
  const bodies = requests.map((request) => intake.readBody(request as never));
  for (const request of requests) request.write(Buffer.alloc(4 * 2 ** 20));
  await assert.rejects(Promise.race(bodies), { status: 503 });
  for (const request of requests) request.end();
  assert.equal((await Promise.allSettled(bodies)).filter(({ status }) => status === "fulfilled").length, 8);
});

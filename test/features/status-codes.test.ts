import assert from "node:assert/strict";
import { createServer } from "node:http";
import { describe, test } from "node:test";
import { call, shut } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { deployment, policy, service } from "../sandbox/objects.ts";
import { inParallel, range } from "../sandbox/waiting.ts";
import { useRouter } from "../support/router.ts";

/** `inventor` answers with the status in `X-Status`, to its own visitors and as the auth service of `guarded`. */
function useInventor(settings = {}) {
  const objects = [
    deployment("inventor", { podAnnotations: { "sandbox/listen": "false" } }),
    service("inventor"),
    deployment("guarded"),
    policy("guard", { targetRefs: [{ name: "guarded" }], auth: { forward: { service: "inventor", port: 8089 } } }),
  ];
  const router = useRouter(objects, settings, async () => {
    const server = createServer(({ headers }, response) => response.writeHead(Number(headers["x-status"])).end());
    await listen(server, router.addressOf("Deployment", "inventor"), 8089);
    router.own({ stop: () => shut(server) });
  });
  return { router, gets: (host: string, status: number) => router.statusAt(host, { headers: { "x-status": status } }) };
}

describe("with --monitoring", () => {
  const { router, gets } = useInventor({ MONITORING: "true" });

  test("a code that nobody uses becomes the first of its class, from a Pod and from an auth service", async () => {
    const expected = { 201: 201, 299: 200, 399: 300, 419: 419, 477: 400, 522: 522, 577: 500, 600: 502, 999: 502 };
    for (const [sent, got] of Object.entries(expected)) {
      assert.equal(await gets("inventor", Number(sent)), got);
      assert.equal(await gets("guarded", Number(sent)), got < 300 ? 200 : got);
    }
  });

  test("so 800 codes leave under 100 in a scrape", async () => {
    for (const host of ["inventor", "guarded"]) await inParallel(range(800), 8, (index) => gets(host, 200 + index));
    const { text } = await call(`http://${new URL(router.caddy.url).hostname}:2023/metrics`);
    const codes = new Set(text.match(/code="\d+"/g));
    assert(codes.has('code="418"') && codes.size < 100, `${codes.size} codes`);
  });
});

describe("without it", () => {
  const { gets } = useInventor();

  test("every code reaches the visitor", async () => {
    for (const status of [299, 477, 999]) assert.equal(await gets("inventor", status), status);
  });
});

import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { describe, test } from "node:test";
import { isOldCaddy } from "../sandbox/programs.ts";
import { useSandbox } from "../support/expect.ts";
import { openChat, serveChat } from "../support/grpc.ts";

describe("a Caddy that cuts stalled requests", { skip: isOldCaddy("2.11.5") && "This Caddy cuts none" }, () => {
  const { sandbox, routed } = useSandbox((sandbox) => sandbox.install({ flags: ["--http2"] }));

  test("a gRPC stream stays open through a silence in which two stalled uploads are cut, one after the other", async () => {
    const { address } = await routed("app", { annotations: { ports: "4000", protocol: "4000=h2c" } });
    await sandbox.quiet();
    // Caddy's default is a minute. This is two seconds, in nanoseconds.
    const { json: servers } = await sandbox.caddy.admin("GET", "/config/apps/http/servers");
    const name = Object.keys(servers).find((one) => servers[one].listen[0].endsWith(":8080"));
    const shortened = await sandbox.caddy.admin("PUT", `/config/apps/http/servers/${name}/read_idle_timeout`, 2e9);
    assert.equal(shortened.status, 200);
    await serveChat(sandbox, `${address}:4000`);
    const chat = openChat(sandbox, "app-4000.example.com");
    assert.equal(await chat.say("before"), "BEFORE");
    for (const _ of ["first", "second"]) {
      const upload = request(sandbox.caddy.url, { method: "POST", agent: false, headers: { host: "app.example.com" } });
      upload.write("a start");
      await once(upload, "response").catch(() => {});
      upload.destroy();
    }
    assert.equal(await chat.say("after"), "AFTER");
    await chat.end();
  });
});

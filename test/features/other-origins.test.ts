import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:http2";
import { test } from "node:test";
import { as } from "../support/login.ts";
import { OWNER, STRANGER, useWorkspaceRouter } from "../support/private-workspace.ts";

const router = useWorkspaceRouter({ HTTP2: "true" });
const { deploy, annotate, statusAt, serves, openSocket, setForward } = router;

test("a page of another workspace can neither open a WebSocket nor send an unsafe method with its visitor's cookie", async () => {
  // It is another owner's main host, which beats the claim of ide's port.
  await deploy("ide-8089", { annotations: { owner: "eve@example.com" } });
  await serves("ide-8089", "ide-8089", STRANGER);
  await annotate("ide", { ports: "3000,api,8089" });
  const from = (origin: string) => as("dev@example.com", undefined, { origin }).headers;
  const foreign = [
    "https://ide-8089.example.com",
    "https://ide.example.com.evil.test",
    "https://idexexample.com",
    "null",
    "",
  ];
  for (const origin of foreign) {
    await assert.rejects(openSocket("ide", from(origin)), /403/, origin);
    for (const method of ["POST", "PUT", "PATCH", "DELETE", "PROPPATCH"])
      assert.equal(await statusAt("ide", { method, headers: from(origin) }), 403, `${method} ${origin}`);
    assert.equal(await statusAt("ide", { headers: from(origin) }), 200);
  }
  for (const headers of [OWNER.headers, from("https://ide.example.com"), from("http://ide-3000.example.com:8080")]) {
    assert.equal(await statusAt("ide", { method: "POST", headers }), 200);
    (await openSocket("ide", headers)).close();
  }
});

test("a CORS preflight passes without auth only where that is allowed, and nothing else passes as one", async () => {
  const headers = { origin: "https://app.example.org", "access-control-request-method": "PUT" };
  assert.equal(await statusAt("ide", { method: "OPTIONS", headers }), 401);
  await setForward({ allowPreflight: true });
  await serves("ide", "ide", { method: "OPTIONS", headers });
  for (const options of [
    { method: "GET", headers },
    { method: "OPTIONS" },
    { method: "OPTIONS", headers: { origin: headers.origin } },
    { method: "OPTIONS", headers: { ...headers, "content-length": "2" }, body: "ls" },
    { method: "OPTIONS", headers: { ...headers, "transfer-encoding": "chunked" }, body: "ls" },
    { method: "OPTIONS", headers: { ...headers, connection: "Upgrade", upgrade: "websocket" } },
  ]) {
    assert.equal(await statusAt("ide", options), 401, JSON.stringify(options));
  }
});

test("over HTTP/2, where no header announces it, a preflight's body does not reach the Pod", async () => {
  await setForward({ allowPreflight: true });
  const client = connect(router.caddy.url);
  const preflight = async (body: string) => {
    const request = client.request(
      {
        ":method": "OPTIONS",
        ":authority": "ide.example.com",
        origin: "https://app.example.org",
        "access-control-request-method": "PUT",
      },
      { endStream: !body },
    );
    return (await once(request.end(body || undefined).resume(), "response"))[0][":status"];
  };
  assert.deepEqual([await preflight(""), await preflight("rm -rf /tmp")], [200, 413]);
  client.destroy();
});

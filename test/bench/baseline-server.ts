// The baseline: one reverse_proxy route per Deployment, with a DELETE and an insert for each change.
// It trusts the event's body and never reads Kubernetes, which makes it as fast as that layout can be.
import { createServer } from "node:http";
import { bodyOf, call } from "../sandbox/http.ts";

const [adminUrl, port] = process.argv.slice(2);
const routes = `${adminUrl}/config/apps/http/servers/srv0/routes`;
const json = (method: string, value: unknown) => ({
  method,
  headers: { "content-type": "application/json" },
  body: JSON.stringify(value),
});

let addresses = new Map<string, string>();
const routeFor = ([name, address]: [string, string]) => ({
  "@id": name,
  match: [{ host: [`${name}.example.com`] }],
  handle: [{ handler: "reverse_proxy", upstreams: [{ dial: `${address}:8089` }], stream_close_delay: "24h" }],
  terminal: true,
});

async function handle(path: string, body) {
  if (path === "/fill") {
    addresses = new Map(body);
    return call(
      routes,
      json("PATCH", [...[...addresses].map(routeFor), { handle: [{ handler: "static_response", status_code: 404 }] }]),
    );
  }
  const { kind, metadata, status } = body;
  const name = metadata.labels?.app;
  const ready = kind === "Pod" && !metadata.deletionTimestamp && status.conditions?.[0].status === "True";
  if (!ready || addresses.get(name) === status.podIP) return;
  if (addresses.has(name)) await call(`${adminUrl}/id/${name}`, { method: "DELETE" });
  await call(`${routes}/0`, json("PUT", routeFor([name, status.podIP])));
  addresses.set(name, status.podIP);
}

let queue = Promise.resolve();
// It is paused between its turns, and must not close an idle connection just as it resumes.
createServer({ keepAliveTimeout: 0 }, async (request, response) => {
  const body = JSON.parse(String(await bodyOf(request)));
  const answer = (status: number) => void response.writeHead(status).end();
  queue = queue
    .then(() => handle(request.url, body))
    .then(
      () => answer(204),
      () => answer(503),
    );
}).listen(Number(port), "127.0.0.1");

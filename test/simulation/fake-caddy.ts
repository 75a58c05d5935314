import { createHash } from "node:crypto";

const SERVER = "/config/apps/http/servers/srv0";

export const OPERATOR_ROUTES = [
  { match: [{ host: ["status.example.com"] }], handle: [{ handler: "static_response", body: "status" }] },
  { handle: [{ handler: "static_response", status_code: 404 }] },
];

/** Caddy's Admin API in memory. As in Caddy, an ETag is a hash of the content. */
export class FakeCaddy {
  server = { routes: structuredClone(OPERATOR_ROUTES) };

  reload() {
    this.server = { routes: structuredClone(OPERATOR_ROUTES) };
  }

  get #ours() {
    return this.server.routes.find((route) => route["@id"] === "caddy-router");
  }

  get mappings() {
    return this.#ours?.handle.flatMap(({ mappings }) => mappings ?? []) ?? [];
  }

  answer({ method, path, headers, body }) {
    const text = JSON.stringify(this.server);
    const etag = `"${SERVER} ${createHash("md5").update(text).digest("hex")}"`;
    if (path.startsWith("/id/")) {
      const revision = /"revision":("[^"]*")/.exec(text)?.[1];
      return { status: revision ? 200 : 404, headers: {}, text: revision ?? "" };
    }
    if (method === "GET") return { status: 200, headers: { etag }, text };
    if (headers["if-match"] && headers["if-match"] !== etag) return { status: 412, headers: {}, text: "" };
    if (path === SERVER) this.server = JSON.parse(body);
    else this.server.routes[0] = JSON.parse(body);
    return { status: 200, headers: {}, text: "" };
  }
}

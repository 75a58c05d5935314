import { createServer, type IncomingMessage } from "node:http";
import { WebSocketServer } from "ws";
import { bodyOf, shut } from "../http.ts";
import { listen } from "../network.ts";

const sockets = new WebSocketServer({ noServer: true, clientTracking: false });

/** It tells its Pod where the browser is, and has a form that sends no referrer. */
const PAGE = `<meta name="referrer" content="no-referrer"><h1>The app</h1><form method="post" action="/"><button>Save</button></form>
<script>fetch("/at?" + encodeURIComponent(location.href))</script>`;

/** The cookie of a session with the stand-in below. Its answers then have these headers, in UTF-8. */
export const session = (headers: Record<string, string | string[]>) =>
  `_oauth2_proxy=dev.${Buffer.from(JSON.stringify(headers)).toString("base64url")}`;

/**
 * Stands in for oauth2-proxy. The cookie holds the user's name, or a `session`. Under /owner only their own workspace
 * admits them, and the user `banned` is named but refused.
 */
function authenticate({ headers, url }: IncomingMessage, response) {
  const [, user, encoded = "e30"] = /_oauth2_proxy=([\w-]+)(?:\.([\w-]+))?/.exec(headers.cookie ?? "") ?? [];
  if (url.startsWith("/oauth2/start")) return response.end(`Sign in here. You sent ${headers.cookie ?? "no cookie"}\n`);
  if (!user) return response.writeHead(401).end("Please sign in\n");
  if (url.startsWith("/owner") && headers["x-workspace-name"] !== user)
    return response.writeHead(403).end("Not yours\n");
  // Node sends a header's characters as bytes.
  const more = JSON.parse(Buffer.from(encoded, "base64url").toString("latin1"));
  response
    .writeHead(user === "banned" ? 403 : 202, { "X-Auth-Request-User": user, "Content-Length": 0, ...more })
    .end();
}

const textFor = (seen, body: Buffer) =>
  seen.url.startsWith("/echo") ? JSON.stringify({ ...seen, bytes: body.length }) : `Hello from Pod ${seen.pod}\n`;

/** Stands in for a Pod's containers: says who it is, shows the request at /echo and HTML at /page (with the framing headers in its query), has a file at /download, never ends /stream, and echoes on a WebSocket. */
export async function serveApp(pod, address: string, onRequest: (seen) => void) {
  const { namespace, name, labels, annotations } = pod.metadata;
  const deployment = `${namespace}/${labels?.app}`;
  const declared = pod.spec.containers.flatMap(({ ports = [] }) => ports.map(({ containerPort }) => containerPort));
  const upgraded = new Set<{ destroy(): void }>();

  const serverOn = (port: number) => {
    const note = (request) => {
      const { method, url, headers, socket } = request;
      socket.requests = (socket.requests ?? 0) + 1;
      const seen = { deployment, pod: name, port, method, url, headers, reusedConnection: socket.requests > 1 };
      onRequest(seen);
      return seen;
    };
    const server = createServer({ keepAliveTimeout: 600_000, maxHeaderSize: 256 * 1024 }, async (request, response) => {
      const seen = note(request);
      if (annotations?.["sandbox/app"] === "auth") return authenticate(request, response);
      const body = await bodyOf(request).catch(() => undefined);
      if (!body) return;
      if (request.url.startsWith("/page")) {
        const asked = Object.fromEntries(new URL(request.url, "http://pod").searchParams);
        const own = Object.entries(asked).filter(([name]) => /^(content-security-policy|x-frame-options)$/.test(name));
        return response.writeHead(200, { "content-type": "text/html", ...Object.fromEntries(own) }).end(PAGE);
      }
      response.writeHead(200, {
        "content-type": "text/plain",
        "x-deployment": deployment,
        "x-pod": name,
        "x-port": port,
        ...(request.url === "/download" && { "content-disposition": "attachment" }),
        ...(request.url === "/cookie" && { "set-cookie": "theme=dark" }),
      });
      if (request.url.startsWith("/stream")) return response.write("data: more is to come\n\n");
      response.end(textFor(seen, body));
    });
    server.on("upgrade", (request, socket, head) => {
      note(request);
      upgraded.add(socket.on("close", () => upgraded.delete(socket)));
      sockets.handleUpgrade(request, socket, head, (ws) =>
        ws.on("error", () => {}).on("message", (data) => ws.send(String(data))),
      );
    });
    return listen(server, address, port);
  };

  // To Caddy, an app that listens on 127.0.0.1 inside its Pod is one that does not listen.
  const ports = annotations?.["sandbox/listen"] === "false" ? [] : declared.length > 0 ? declared : [8089];
  const servers = await Promise.all(ports.map(serverOn));
  return {
    stop() {
      for (const server of servers) shut(server);
      for (const socket of upgraded) socket.destroy();
    },
  };
}

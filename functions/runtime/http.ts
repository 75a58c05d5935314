import http from "node:http";
import https from "node:https";

export interface HttpRequest {
  method: string;
  path: string;
  headers?: Record<string, string>;
  body?: string;
  timeoutMs: number;
}

export interface HttpResponse {
  status: number;
  headers: http.IncomingHttpHeaders;
  text: string;
  /** In place of the text, when the body is protobuf. */
  binary?: Buffer;
}

/** One exchange with one server. It rejects only when there is no whole answer. */
export type Send = (request: HttpRequest) => Promise<HttpResponse>;

export class TimeoutError extends Error {}

/** Idle connections close before a server or load balancer would drop them unannounced. */
export const POOL: http.AgentOptions = { keepAlive: true, maxSockets: 16, timeout: 30_000, scheduling: "lifo" };

export function sender(base: string, agent?: http.Agent): Send {
  const transport = base.startsWith("https:") ? https : http;
  const pool = agent ?? new transport.Agent(POOL);
  return ({ method, path, headers, body, timeoutMs }) =>
    new Promise((resolve, reject) => {
      const request = transport.request(base + path, { method, headers, agent: pool }, (response) => {
        const chunks: Buffer[] = [];
        response.on("data", (chunk: Buffer) => chunks.push(chunk));
        response.on("error", reject);
        response.on("end", () => {
          const [status, bytes] = [response.statusCode ?? 0, Buffer.concat(chunks.splice(0))];
          const body = response.headers["content-type"]?.includes("protobuf")
            ? { text: "", binary: bytes }
            : { text: withoutSecret(bytes.toString(), status, headers?.authorization) };
          resolve({ status, headers: response.headers, ...body });
        });
      });
      // The clock starts once a connection is free, so that waiting behind our own calls is no timeout.
      request.once("socket", () => {
        const timer = setTimeout(() => {
          reject(new TimeoutError(`no answer within ${timeoutMs / 1000} s`));
          request.destroy();
        }, timeoutMs);
        request.once("close", () => clearTimeout(timer));
      });
      request.on("error", reject).end(body);
    });
}

/** An error page may echo the request, and its text ends up in logs and replies. */
function withoutSecret(text: string, status: number, authorization: string | undefined): string {
  const secret = authorization?.slice(authorization.indexOf(" ") + 1);
  return secret && status !== 200 ? text.replaceAll(secret, "[token]") : text;
}

/** The cause in an error answer from Kubernetes or Caddy, on one short line. */
export function causeIn({ status, text }: HttpResponse): string {
  let said = text;
  try {
    const { message, error } = JSON.parse(text);
    said = String(message ?? error ?? text);
  } catch {
    // Not JSON: the text itself is the cause.
  }
  return `${status} ${said.replace(/\s+/g, " ").trim().slice(0, 400)}`.trim();
}

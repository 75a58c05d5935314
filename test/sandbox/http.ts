import http from "node:http";
import https from "node:https";

export type Options = https.RequestOptions & { body?: string | Buffer; onSocket?(socket): void };

/** One request. Unlike fetch(), it can set Host and sends no browser headers. */
export function call(url: string, { body, onSocket = () => {}, ...options }: Options = {}) {
  return new Promise<{ status: number; headers: http.IncomingHttpHeaders; text: string; bytes?: Buffer }>(
    (resolve, reject) => {
      const transport = url.startsWith("https:") ? https : http;
      const request = transport.request(url, { agent: false, timeout: 60_000, ...options }, (response) => {
        const chunks = [];
        response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
        response.on("end", () => {
          const bytes = Buffer.concat(chunks);
          resolve({ status: response.statusCode, headers: response.headers, text: bytes.toString(), bytes });
        });
      });
      request
        .on("socket", onSocket)
        .on("error", reject)
        .on("timeout", () => request.destroy(new Error(`${url} timed out`)));
      request.end(body);
    },
  );
}

export async function bodyOf(request: http.IncomingMessage) {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  return Buffer.concat(chunks);
}

export function shut(server: http.Server) {
  server.close();
  server.closeAllConnections();
}

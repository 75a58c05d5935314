// A developer's server, for a workspace's terminal: `node preview-server.mjs ADDRESS PORT`.
// It shows the cookies that it gets, and takes a WebSocket from any origin.
import { createServer } from "node:http";
import { WebSocketServer } from "ws";

const [address, port] = process.argv.slice(2);
const server = createServer((request, response) => {
  response.writeHead(200, { "content-type": "text/plain", "set-cookie": "theme=dark" });
  response.end(`A preview. Cookies: ${request.headers.cookie || "none"}`);
});
new WebSocketServer({ server }).on("connection", (socket) => socket.on("error", () => {}));
server.listen(Number(port), address);

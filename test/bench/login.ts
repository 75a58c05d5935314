// An auth service that costs next to nothing, so that nearly all of a private request's time is Caddy's.
import { service } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { bareServer } from "./traffic.ts";

/** The function's POLICY_NAMESPACE. */
export const PLATFORM = "platform";
/** A policy's `auth.forward`. */
export const LOGIN = { service: "login", port: 4180 };

/** A policy's `auth`, under which a Deployment with an owner is public. */
export const PUBLIC = { none: {}, ignoreOwner: true };

export const ownerOf = (name: string) => `${name}@example.com`;

/** Signs every visitor in as `ownerOf` the workspace that they ask for. */
export async function startLogin(sandbox: Sandbox) {
  const login = service(LOGIN.service, { ports: [{ port: LOGIN.port }] }, PLATFORM);
  // The kube-proxy stand-in leaves this Service's address to a bare server.
  const metadata = { ...login.metadata, annotations: { "sandbox/proxy": "false" } };
  const { spec } = await sandbox.kube.create({ ...login, metadata });
  const server = await bareServer(spec.clusterIP, LOGIN.port, (request) => {
    const [, name] = /^X-Workspace-Name: (\S+)/im.exec(request) ?? [];
    return `HTTP/1.1 202 Accepted\r\nX-Auth-Request-Email: ${ownerOf(name)}\r\nContent-Length: 0\r\n\r\n`;
  });
  sandbox.own({ stop: () => server.close() });
}

import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { startIdentityProvider, type User } from "./identity-provider.ts";
import { program, ROOT } from "./programs.ts";
import type { Sandbox } from "./sandbox.ts";

export const RECIPE = join(ROOT, "eventing/samples/sign-in");
export const CALLBACK = "https://login.example.com/oauth2/callback";

/** The recipe's workspace belongs to `owner`, and shares a port with `teammate`'s group. */
export const USERS = {
  owner: { email: "dev@example.com", password: "dev", groups: ["developers"] },
  teammate: { email: "qa@example.com", password: "qa", groups: ["testers", "team-a"] },
  stranger: { email: "guest@example.com", password: "guest", groups: ["team-b"] },
} satisfies Record<string, User>;

/** All that the recipe needs before its files are applied: the installation, an identity provider and its Secret. */
export async function prepareSignIn(sandbox: Sandbox, { users = Object.values<User>(USERS), flags = [] } = {}) {
  // An install would hold up the stand-ins, which live in this process.
  program("oauth2-proxy");
  program("code-server");
  await sandbox.install({
    namespaces: ["default", "platform"],
    flags: ["--policy-namespace", "platform", "--tls", "internal", ...flags],
  });
  const provider = sandbox.own(await startIdentityProvider(await sandbox.block.freePort(), CALLBACK, users));
  const secret = {
    "issuer-url": provider.issuer,
    "client-id": provider.clientId,
    "client-secret": provider.clientSecret,
    "cookie-secret": randomBytes(16).toString("hex"),
  };
  const literals = Object.entries(secret).map(([key, value]) => `--from-literal=${key}=${value}`);
  await sandbox.kubectl(["-n", "platform", "create", "secret", "generic", "login", ...literals]);
  return provider;
}

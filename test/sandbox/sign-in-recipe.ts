import { randomBytes } from "node:crypto";
import { on } from "node:events";
import { join } from "node:path";
import { startIdentityProvider, type User } from "./identity-provider.ts";
import { program, ROOT } from "./programs.ts";
import type { Sandbox } from "./sandbox.ts";

export const RECIPE = join(ROOT, "eventing/samples/sign-in");
export const RECIPE_PROGRAMS = ["oauth2-proxy", "valkey-server", "code-server"] as const;
export const CALLBACK = "https://login.example.com/oauth2/callback";

/** The recipe's workspace belongs to `owner`, and shares a port with `teammate`'s group. */
export const USERS = {
  owner: { email: "dev@example.com", password: "dev", groups: ["developers"] },
  teammate: { email: "qa@example.com", password: "qa", groups: ["testers", "team-a"] },
  stranger: { email: "guest@example.com", password: "guest", groups: ["team-b"] },
} satisfies Record<string, User>;

/** All that the recipe needs before its files are applied: the installation, an identity provider and its Secret. */
export async function prepareSignIn(
  sandbox: Sandbox,
  { users = Object.values<User>(USERS), flags = [], callback = CALLBACK, namespaces = [] } = {},
) {
  // An install would hold up the stand-ins, which live in this process.
  for (const name of RECIPE_PROGRAMS) program(name);
  await sandbox.install({
    namespaces: ["default", "platform", ...namespaces],
    flags: ["--policy-namespace", "platform", "--tls", "internal", ...flags],
  });
  const provider = sandbox.own(await startIdentityProvider(await sandbox.block.freePort(), callback, users));
  const secret = {
    "issuer-url": provider.issuer,
    "client-id": provider.clientId,
    "client-secret": provider.clientSecret,
    "cookie-secret": randomBytes(16).toString("hex"),
    "valkey-password": randomBytes(16).toString("hex"),
  };
  const literals = Object.entries(secret).map(([key, value]) => `--from-literal=${key}=${value}`);
  await sandbox.kubectl(["-n", "platform", "create", "secret", "generic", "login", ...literals]);
  return provider;
}

/** Adds flags to the recipe's oauth2-proxy, of which the last wins, and waits until only the new Pod is left. */
export async function addLoginFlags(sandbox: Sandbox, ...flags: string[]) {
  const patch = flags.map((value) => ({ op: "add", path: "/spec/template/spec/containers/0/args/-", value }));
  await replacingLogin(sandbox, () =>
    sandbox.kubectl(["-n", "platform", "patch", "deploy/login", "--type=json", "-p", JSON.stringify(patch)]),
  );
}

export async function replacingLogin(sandbox: Sandbox, change: () => Promise<unknown>) {
  const last = await sandbox.pod("platform/login");
  const stopped = on(sandbox.kubelet, "stopped", { signal: AbortSignal.timeout(60_000) });
  await change();
  for await (const [{ pod }] of stopped) if (pod.metadata.name === last.name) break;
  await sandbox.quiet();
}

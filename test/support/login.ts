import assert from "node:assert/strict";
import { policy, service } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { session } from "../sandbox/stand-ins/app.ts";
import { until } from "../sandbox/waiting.ts";

export const SIGN_IN = {
  service: "login",
  port: 4180,
  path: "/oauth2/auth",
  signInURL: "https://login.example.com/oauth2/start",
};

export const SIGN_OUT = { signOutURL: "https://login.example.com/oauth2/sign_out" };

/** A request's options for someone who is signed in with the auth stand-in. */
export const as = (email: string, groups?: string, headers = {}) => ({
  headers: {
    cookie: session({
      "X-Auth-Request-Email": email,
      ...(groups !== undefined && { "X-Auth-Request-Groups": groups }),
    }),
    ...headers,
  },
});

/** The auth stand-in, behind the Service `login`. */
export async function deployLogin(sandbox: Sandbox, namespace: string, name = "login", options = {}) {
  await sandbox.deploy(`${namespace}/${name}`, { podAnnotations: { "sandbox/app": "auth" }, ...options });
  const spec = { selector: { app: name }, ports: [{ port: 4180, targetPort: 8089 }] };
  await sandbox.kube.create(service("login", spec, namespace));
  await sandbox.pod(`${namespace}/${name}`);
}

/** Creates a policy, and resolves once Caddy has it. */
export async function applyPolicy({ kube }: Sandbox, namespace: string, name: string, spec: object) {
  await kube.create(policy(name, spec, namespace));
  await until(async () => {
    const [accepted] = (await kube.get("RoutePolicy", namespace, name)).status.conditions;
    assert.equal(accepted.status, "True", accepted.message);
  });
}

/** Makes every workspace private to its owner. `platform` must be POLICY_NAMESPACE, and one of NAMESPACES. */
export async function requireOwners(sandbox: Sandbox, forward = {}, spec = {}) {
  await deployLogin(sandbox, "platform");
  const auth = { forward: { ...SIGN_IN, ownership: {}, ...forward } };
  await applyPolicy(sandbox, "platform", "owners", { enforce: true, auth, ...spec });
}

import { policy, service } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { applyPolicy, requireOwners, SIGN_IN, SIGN_OUT } from "./login.ts";
import { stuckIn } from "./waiting-reasons.ts";

/** The host at which the visitor `dev` meets each page, its status, and its title. */
export const PAGES = [
  ["starting", 503, "Your workspace is starting"],
  ["waking", 503, "Your workspace is waking up"],
  ["crashing", 503, "This workspace cannot start"],
  ["theirs", 403, "This workspace is not yours"],
  ["unknown", 404, "Nothing is running here"],
  ["ownerless", 503, "This workspace has no owner"],
  ["closed", 503, "This host is closed"],
  ["blocked", 403, "This account is blocked"],
  ["locked", 502, "Sign-in is not working"],
  ["office", 403, "Your network may not use this host"],
  ["deaf", 502, "This workspace is not answering"],
] as const;

export async function installPages(sandbox: Sandbox, flags: string[] = []) {
  await sandbox.install({
    namespaces: ["default", "platform"],
    flags: ["--policy-namespace", "platform", "--sleep", ...flags],
  });
  await requireOwners(
    sandbox,
    { ...SIGN_OUT, allowPreflight: true, ownership: { allowPublic: true } },
    { startingPage: true },
  );
  await sandbox.kube.create(
    policy("sleep", { targetRefs: [{ name: "waking" }], sleep: { after: "1h", holdFor: "1s" } }),
  );
  await sandbox.kube.create(service("dead", {}, "platform"));
  for (const [name, spec] of Object.entries({
    open: { auth: { none: {} } },
    blocked: { auth: { forward: { ...SIGN_IN, ...SIGN_OUT, ownership: { deny: ["dev"] } } } },
    locked: { auth: { forward: { service: "dead", port: 8089, ownership: {} } } },
    office: { allowCIDRs: ["192.0.2.0/24"] },
  })) {
    await applyPolicy(sandbox, "platform", name, { targetRefs: [{ namespace: "default", name }], ...spec });
  }
  await sandbox.kube.create(policy("closed", { targetRefs: [{ name: "closed" }], auth: { forward: SIGN_IN } }));
  const annotations = { owner: "dev" };
  for (const name of ["starting", "waking"]) await sandbox.deploy(name, { annotations, held: true });
  for (const name of ["closed", "blocked", "locked", "office"]) await sandbox.deploy(name, { annotations });
  const podAnnotations = stuckIn("CrashLoopBackOff");
  await sandbox.deploy("crashing", {
    annotations: { ...annotations, ports: "3000", share: "3000=public" },
    podAnnotations,
  });
  await sandbox.deploy("open", { podAnnotations });
  await sandbox.deploy("theirs", { annotations: { owner: "qa" } });
  await sandbox.deploy("ownerless");
  await sandbox.deploy("deaf", { annotations, ports: { http: 8080 } });
}

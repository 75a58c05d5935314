import { policy } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { applyPolicy, requireOwners } from "./login.ts";
import { stuckIn } from "./waiting-reasons.ts";

/** The host at which the visitor `dev` meets each page, its status, and its title. */
export const PAGES = [
  ["starting", 503, "Your workspace is starting"],
  ["waking", 503, "Your workspace is waking up"],
  ["crashing", 503, "This workspace cannot start"],
  ["theirs", 403, "This workspace is not yours"],
  ["unknown", 404, "Nothing is running here"],
  ["ownerless", 503, "This host is closed"],
  ["deaf", 502, "This workspace is not answering"],
] as const;

export async function installPages(sandbox: Sandbox) {
  await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform", "--sleep"] });
  await requireOwners(sandbox, { allowPreflight: true, ownership: { allowPublic: true } }, { startingPage: true });
  await sandbox.kube.create(
    policy("sleep", { targetRefs: [{ name: "waking" }], sleep: { after: "1h", holdFor: "1s" } }),
  );
  await applyPolicy(sandbox, "platform", "open", {
    targetRefs: [{ namespace: "default", name: "open" }],
    auth: { none: {} },
  });
  const annotations = { owner: "dev" };
  for (const name of ["starting", "waking"]) await sandbox.deploy(name, { annotations, held: true });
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

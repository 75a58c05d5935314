import { deployment, policy, service } from "../sandbox/objects.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { requireOwners, SIGN_IN, SIGN_OUT } from "./login.ts";
import { stuckIn } from "./waiting-reasons.ts";

/** The host at which the visitor `dev` meets each page, its status, and its title. */
export const PAGES = [
  ["starting", 503, "Your workspace is starting"],
  ["waking", 503, "Your workspace is waking up"],
  ["crashing", 503, "This workspace cannot start"],
  ["slow", 503, "This workspace is taking too long to start"],
  ["portless", 404, "This address leads to a wrong port"],
  ["theirs", 403, "This workspace is not yours"],
  ["unknown", 404, "Nothing is running here"],
  ["ownerless", 503, "This workspace has no owner"],
  ["closed", 503, "This host is closed"],
  ["blocked", 403, "This account is blocked"],
  ["locked", 502, "Sign-in is not working"],
  ["office", 403, "Your network may not use this host"],
  ["deaf", 502, "This workspace is not answering"],
] as const;

/** The arguments of the policy that checks owners: more of its forward auth, and more of its spec. */
export const PAGE_SIGN_IN = [
  { ...SIGN_OUT, allowPreflight: true, ownership: { allowPublic: true, home: "workspaces.example.com" } },
  { startingPage: true },
] as const;

const annotations = { owner: "dev" };
const podAnnotations = stuckIn("CrashLoopBackOff");

/** Under that policy, these give each host of PAGES its page. */
export const PAGE_OBJECTS = [
  policy("sleep", { targetRefs: [{ name: "waking" }], sleep: { after: "1h", holdFor: "1s" } }),
  service("dead", {}, "platform"),
  ...Object.entries({
    open: { auth: { none: {} } },
    blocked: { auth: { forward: { ...SIGN_IN, ...SIGN_OUT, ownership: { deny: ["dev"] } } } },
    locked: { auth: { forward: { service: "dead", port: 8089, ownership: {} } } },
    office: { allowCIDRs: ["192.0.2.0/24"] },
  }).map(([name, spec]) => policy(name, { targetRefs: [{ namespace: "default", name }], ...spec }, "platform")),
  policy("closed", { targetRefs: [{ name: "closed" }], auth: { forward: SIGN_IN } }),
  ...["starting", "waking"].map((name) => deployment(name, { annotations, held: true })),
  ...["closed", "blocked", "locked", "office"].map((name) => deployment(name, { annotations })),
  deployment("crashing", { annotations: { ...annotations, ports: "3000", share: "3000=public" }, podAnnotations }),
  deployment("slow", { annotations, podAnnotations: stuckIn("NotReady") }),
  deployment("portless", { annotations: { ...annotations, "default.port": "web" } }),
  deployment("open", { podAnnotations }),
  deployment("theirs", { annotations: { owner: "qa" } }),
  deployment("ownerless"),
  deployment("deaf", { annotations, ports: { http: 8080 } }),
];

export async function installPages(sandbox: Sandbox, flags: string[] = []) {
  await sandbox.install({
    namespaces: ["default", "platform"],
    flags: ["--policy-namespace", "platform", "--sleep", ...flags],
  });
  await requireOwners(sandbox, ...PAGE_SIGN_IN);
  for (const object of PAGE_OBJECTS) await sandbox.kube.create(object);
}

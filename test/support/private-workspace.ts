import assert from "node:assert/strict";
import { deployment } from "../sandbox/objects.ts";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "./expect.ts";
import { as, requireOwners } from "./login.ts";
import { requiringOwners, useRouter } from "./router.ts";

export const PORTS = { ide: 8089, web: 3000, api: 8000 };
export const [OWNER, QA, STRANGER] = ["dev", "qa", "eve"].map((name) => as(`${name}@example.com`));
export const MEMBER = as("sam@example.com", "ops, Team-A,other");

const FORWARD = { copyHeaders: ["X-Auth-Request-User"] };
const IDE = { ports: PORTS, annotations: { owner: " Dev@Example.com ", ports: "3000, api" } };

/** Makes a check of a visitor's statuses at the main port, port 3000 and the port `api`. */
const checkOfPorts =
  (statusAt) =>
  async (visitor: object, ...expected: number[]) =>
    assert.deepEqual(
      await Promise.all(["ide", "ide-3000", "ide-api"].map((host) => statusAt(host, visitor))),
      expected,
    );

/** The workspace of `usePrivateWorkspace`, with no cluster. */
export function useWorkspaceRouter(settings = {}) {
  const router = useRouter([...requiringOwners(FORWARD), deployment("ide", IDE)], settings);
  return Object.assign(router, {
    gets: checkOfPorts(router.statusAt),
    setForward: (forward: object) => router.patch("RoutePolicy", "platform/owners", { spec: { auth: { forward } } }),
  });
}

/** A sandbox in which `ide` has three ports and belongs to `OWNER`. Each change resolves once Caddy has it. */
export function usePrivateWorkspace() {
  const used = useSandbox(async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform"] });
    await requireOwners(sandbox, FORWARD);
    await sandbox.deploy("ide", IDE);
    await used.serves("ide", "ide", OWNER);
  });
  const { sandbox, visit, warnings, synced } = used;
  const statusAt = async (host: string, options = {}) => (await visit(host, options)).status;
  return {
    ...used,
    statusAt,
    annotate: (annotations: Record<string, string>) => sandbox.annotate("ide", annotations).then(synced),
    setForward: (forward: object) =>
      sandbox.kube.patch("RoutePolicy", "platform", "owners", { spec: { auth: { forward } } }).then(synced),
    gets: checkOfPorts(statusAt),
    warnedOf: (key: string, pattern: RegExp) =>
      until(async () => (await warnings(key)).some(({ message }) => pattern.test(message))),
  };
}

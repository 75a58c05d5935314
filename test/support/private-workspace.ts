import assert from "node:assert/strict";
import { until } from "../sandbox/waiting.ts";
import { useSandbox } from "./expect.ts";
import { as, requireOwners } from "./login.ts";

export const PORTS = { ide: 8089, web: 3000, api: 8000 };
export const [OWNER, QA, STRANGER] = ["dev", "qa", "eve"].map((name) => as(`${name}@example.com`));
export const MEMBER = as("sam@example.com", "ops, Team-A,other");

/** A sandbox in which `ide` has three ports and belongs to `OWNER`. Each change resolves once Caddy has it. */
export function usePrivateWorkspace() {
  const used = useSandbox(async (sandbox) => {
    await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform"] });
    await requireOwners(sandbox, { copyHeaders: ["X-Auth-Request-User"] });
    await sandbox.deploy("ide", { ports: PORTS, annotations: { owner: " Dev@Example.com ", ports: "3000, api" } });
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
    /** The visitor's statuses at the main port, port 3000 and the port `api`. */
    gets: async (visitor: object, ...expected: number[]) =>
      assert.deepEqual(
        await Promise.all(["ide", "ide-3000", "ide-api"].map((host) => statusAt(host, visitor))),
        expected,
      ),
    warnedOf: (key: string, pattern: RegExp) =>
      until(async () => (await warnings(key)).some(({ message }) => pattern.test(message))),
  };
}

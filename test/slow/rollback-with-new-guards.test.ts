import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { needsRelease, release } from "../sandbox/release.ts";
import { direct, ping } from "../support/events.ts";
import { useSandbox } from "../support/expect.ts";
import { interceptKubernetes } from "../support/fault-proxy.ts";
import { as, requireOwners, SIGN_OUT } from "../support/login.ts";

for (const map of ["--host-table", "--no-host-table"]) {
  describe(`commit 1a7dc8d after a function with ${map}`, needsRelease, () => {
    const { sandbox, visit, answers } = useSandbox(async (sandbox) => {
      await sandbox.install({ namespaces: ["default", "platform"], flags: ["--policy-namespace", "platform", map] });
      await requireOwners(sandbox);
      await sandbox.deploy("ide", { annotations: { owner: "dev" } });
    });

    test("it serves no host without a field that it does not know, even while it cannot read policies", async () => {
      const api = await interceptKubernetes(sandbox);
      const commands = { today: sandbox.activator.command, released: (await release("1a7dc8d")).command };
      async function runWith(command: typeof commands.today) {
        await sandbox.activator.scaleToZero();
        sandbox.activator.command = command;
        await sandbox.activator.send(direct(ping()));
      }
      await sandbox.quiet();
      sandbox.relay.drop = () => true;
      for (const field of [{ ownership: { deny: ["leaver"] } }, { recheck: "15m" }, SIGN_OUT]) {
        const forward = { recheck: null, signOutURL: null, ownership: { deny: null }, ...field };
        await sandbox.kube.patch("RoutePolicy", "platform", "owners", { spec: { auth: { forward } } });
        await runWith(commands.today);
        await answers("ide", 200, as("dev"));

        api.fault = ({ path }) => (path.includes("routepolicies") ? { status: 403, text: "{}" } : undefined);
        await runWith(commands.released);
        assert.equal((await visit("ide", as("dev"))).status, 404);
        api.heal();
        await runWith(commands.released);
        assert.equal((await visit("ide", as("dev"))).status, 503);
      }
    });
  });
}

import assert from "node:assert/strict";
import { cpSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { temporaryFolder } from "../sandbox/processes.ts";
import { DISTANT_PING, HOME } from "../sandbox/sandbox.ts";
import { certificateFor } from "../support/certificates.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";

const PAGE = "docs/deploying.md";
const { sandbox, serves } = useSandbox((sandbox) => sandbox.boot());

test("the page's lines lead from nothing to TLS, and its change of settings has nothing to prune", async () => {
  const cwd = temporaryFolder();
  const { files, cert } = await certificateFor("*.example.com");
  // The docs' lines have the sandbox's folder for their home.
  cpSync(dirname(files.key), join(sandbox.folder, "certs"), { recursive: true });
  const forSandbox = `ALLOW_LOOPBACK_UPSTREAMS: true\nFUNCTION_URL: ${sandbox.functionUrl}\nPING_SCHEDULE: "${DISTANT_PING}"\n`;
  writeFileSync(join(cwd, "settings.yaml"), blockIn(PAGE, "TRUSTED_PROXIES") + forSandbox);

  const [before, after] = blockIn(PAGE, "create secret tls").split(/(?:^func .*\n)+/m);
  await runLines(sandbox, before, cwd);
  await sandbox.eventingReady();
  await sandbox.deployFunction();
  await runLines(sandbox, after, cwd);
  await sandbox.deploy("vscode");
  await serves("vscode", "vscode", { ca: cert });
  const gated = await sandbox.kube.list("Namespace", undefined, "elbv2.k8s.aws/pod-readiness-gate-inject=enabled");
  assert.deepEqual(
    gated.map(({ metadata }) => metadata.name),
    [HOME],
  );
  assert.match(await runLines(sandbox, blockIn(PAGE, "prune -f"), cwd), /Nothing to delete/);
});

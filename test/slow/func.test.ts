import assert from "node:assert/strict";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { parseAllDocuments } from "yaml";
import { VERSION, VERSION_KEY } from "../../functions/runtime/version.ts";
import { mustRun, temporaryFolder } from "../sandbox/processes.ts";
import { onPath, ROOT } from "../sandbox/programs.ts";
import { HOME } from "../sandbox/sandbox.ts";
import { markFunctionReady, servingPath } from "../sandbox/stand-ins/serving.ts";
import { until } from "../sandbox/waiting.ts";
import { blockIn, runLines } from "../support/docs.ts";
import { useSandbox } from "../support/expect.ts";

const lineIn = (page: string, start: string) =>
  blockIn(page, start)
    .replace(/\\\n/g, "")
    .split("\n")
    .find((line) => line.startsWith(start));

describe("the real func", { skip: !onPath("func") && "no func on PATH" }, () => {
  /** func writes into its folder, so it gets a clean checkout of its own. */
  const checkout = temporaryFolder();
  const git = (...args: string[]) =>
    mustRun("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd: checkout });
  let image: string;

  const { sandbox, serves, answers, unheard } = useSandbox(async (sandbox) => {
    for (const file of (await mustRun("git", ["ls-files", "-z", "-co", "--exclude-standard"], { cwd: ROOT }))
      .split("\0")
      .filter(Boolean)) {
      cpSync(join(ROOT, file), join(checkout, file));
    }
    for (const command of [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]]) await git(...command);
    await sandbox.install();
    // func asks the image's registry about it. Nothing listens on this port.
    image = `127.0.0.1:${await sandbox.block.freePort()}/you/caddy-router:1`;
  });
  const func = (line: string) => runLines(sandbox, `${line} 2>&1`, checkout);
  const service = () => sandbox.kube.send("GET", servingPath(HOME, "services", "caddy-router"));

  test("func invoke, as the docs have it, does its work with each sample", async () => {
    const line = lineIn("docs/development.md", "func invoke").replace(/http:\S+/, sandbox.activator.url);
    const used: string[] = [];
    async function invoke(sample: string, change: () => Promise<unknown>, expected: RegExp) {
      await unheard(change);
      used.push(`${sample}.json`);
      assert.match(await unheard(() => func(line.replace("deployment-added", sample))), expected, sample);
    }
    const apply = () =>
      sandbox.kubectl(["apply", "-f", join(ROOT, "eventing/samples/vscode.yaml")]).then(() => sandbox.pod("vscode"));
    const setReady = (ready: boolean) => async () => (await sandbox.pod("vscode")).setReady(ready);

    await invoke("deployment-added", apply, /gitspace.caddy.result.*"action": "create"/s);
    await serves("vscode");
    await invoke("pod-deleted", setReady(false), /"action": "delete"/);
    await invoke("pod-ready", setReady(true), /"action": "create"/);
    await invoke("deployment-deleted", () => sandbox.remove("vscode"), /"action": "delete"/);
    await answers("vscode", 404);
    await invoke("ping", apply, /"action": "create"/);
    assert.deepEqual(
      used.sort(),
      readdirSync(join(ROOT, "eventing/samples")).filter((file) => file.endsWith(".json")),
    );
    assert.match(await func(`func invoke --target ${sandbox.activator.url}`), /Nothing to change/);
  });

  test("func deploy, with a given image, makes the Service that manifests --image renders", async () => {
    await sandbox.kube.send("DELETE", servingPath(HOME, "services", "caddy-router"));
    const line = lineIn("README.md", "func deploy");

    const [output] = await Promise.all([
      func(line.replace(/--registry \S+/, `--image ${image} --build=false --push=false`)),
      until(service).then(() => markFunctionReady(sandbox.kube, HOME)),
    ]);
    assert.match(output, /deployed in namespace "caddy-system"/);

    const stream = parseAllDocuments(await sandbox.render(["--namespaces", "default", "--image", image]));
    const ours = stream.map((document) => document.toJS()).find(({ apiVersion }) => apiVersion.startsWith("serving."));
    const theirs = await service();
    const [container] = theirs.spec.template.spec.containers;
    // func adds labels, annotations and variables about itself, which the function does not read.
    const { name: _, env, ...rest } = container;
    const containers = [{ ...rest, env: env.filter(({ name }) => !["BUILT", "ADDRESS"].includes(name)) }];
    assert.deepEqual({ ...theirs.spec.template.spec, containers }, ours.spec.template.spec);
    for (const [their, our] of [
      [{ ...theirs.metadata.labels, [VERSION_KEY]: VERSION }, ours.metadata.labels],
      [theirs.spec.template.metadata.annotations, ours.spec.template.metadata.annotations],
    ]) {
      assert.deepEqual({ ...their, ...our }, their);
    }
  });

  test("it changes nothing in the checkout but func.yaml, from which it deploys again", async () => {
    assert.equal(await git("status", "--porcelain"), " M func.yaml\n");
    const before = (await service()).spec.template.spec;
    await Promise.all([
      func("func deploy --build=false --push=false"),
      until(async () => (await service()).metadata.generation > 1).then(() => markFunctionReady(sandbox.kube, HOME, 2)),
    ]);
    const after = (await service()).spec.template.spec;
    assert.deepEqual([after.volumes, after.containers[0].image], [before.volumes, image]);
  });

  test("func describe shows it, and func delete, as the docs have it, removes it", async () => {
    assert.match(await func("func describe"), /caddy-router.caddy-system.svc.cluster.local/);
    await func(lineIn("docs/deploying.md", "func delete"));
    await assert.rejects(service(), /404/);
  });
});

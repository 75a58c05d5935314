import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { writeKubeconfig } from "../sandbox/control-plane.ts";
import { call } from "../sandbox/http.ts";
import { listen } from "../sandbox/network.ts";
import { run, start, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";
import { CLI } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { cli } from "../support/cli.ts";

const messagesIn = (lines: string[]) =>
  lines
    .map((line) => JSON.parse(line))
    .filter(({ level }) => level === "fatal")
    .map(({ msg }) => msg);

async function freePort() {
  const server = await listen(createServer(), "127.0.0.1", 0);
  const { port } = server.address() as { port: number };
  server.close();
  return port;
}

test("wrong settings stop the function at start, each named in a JSON line", async () => {
  const { code, stdout } = await cli(["serve"], { NAMESPACES: "default", DEFAULT_PORT: "http" });
  assert.equal(code, 1);
  assert.deepEqual(messagesIn(stdout.trim().split("\n")), [
    "BASE_DOMAIN: is required (or pass --base-domain)",
    'DEFAULT_PORT: "http" is not a port from 1 to 65535',
  ]);
  assert.match(
    (await cli(["serve", "--base-domain", "a.com", "--namespaces", "a", "--kubeconfig", "/missing"])).stdout,
    /KUBECONFIG: \/missing does not exist/,
  );
});

test("a crash exits non-zero with a log line", async () => {
  const folder = temporaryFolder();
  const [port, closed] = [await freePort(), await freePort()];
  writeFileSync(join(folder, "ca"), "");
  const env = {
    BASE_DOMAIN: "example.com",
    NAMESPACES: "default",
    CADDY_ADMIN_URL: `127.0.0.1:${closed}`,
    LISTEN_ADDRESS: `127.0.0.1:${port}`,
    KUBECONFIG: writeKubeconfig(join(folder, "config"), `https://127.0.0.1:${closed}`, join(folder, "ca"), "token"),
  };
  const sabotage = 'data:text/javascript,process.on("SIGUSR2", () => Promise.reject(new Error("boom")))';
  const server = start(process.execPath, ["--import", sabotage, CLI, "serve"], { env });
  await until(async () => (await call(`http://127.0.0.1:${port}/health/liveness`)).status === 200);
  assert.equal(await server.stop("SIGUSR2"), 1);
  assert.match(messagesIn(server.lines)[0], /^Crashed: Error: boom/);
});

test("--help and --version exit 0, and a wrong command line exits 2", async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  assert.deepEqual(await cli(["--version"]), { code: 0, stdout: `${version}\n`, stderr: "" });
  assert.match((await cli(["--help"])).stdout, /serve.*manifests.*sync.*status.*cleanup.*doctor/s);
  for (const args of [["stauts"], ["status", "-o", "xml"], ["sync", "--dryrun"]])
    assert.equal((await cli(args)).code, 2);
});

test("a bare serve loads neither the CLI nor the YAML parser", () => {
  const sourceOf = (file: string): string => {
    // The bundler breaks long lines, also inside strings.
    const text = readFileSync(join(ROOT, "dist", file), "utf8").replaceAll("\\\n", "");
    return text + [...text.matchAll(/(?:from|import)\s*"\.\/([^"]+)"/g)].map(([, next]) => sourceOf(next)).join("");
  };
  const serve = sourceOf("main.js");
  assert.match(serve, /health\/liveness/);
  assert.doesNotMatch(serve, /CommanderError|YAMLMap/);
});

test("with no programs and no installer, the sandbox says in two lines what to install", async () => {
  const folder = temporaryFolder();
  writeFileSync(
    join(folder, "programs.mts"),
    readFileSync(join(ROOT, "test/sandbox/programs.ts"), "utf8")
      .replace('"../.."', '"."')
      .replace('"../../', `"${ROOT}`),
  );
  const script = `import(${JSON.stringify(join(folder, "programs.mts"))}).then((m) => m.program("etcd")).catch((e) => console.log(e.message))`;
  const { stdout } = await run(process.execPath, ["--import", "tsx", "-e", script], {
    cwd: ROOT,
    env: { PATH: folder },
  });
  assert.match(stdout, /^The sandbox needs etcd: .*\nor install micromamba, mamba or conda.*\n$/);
});

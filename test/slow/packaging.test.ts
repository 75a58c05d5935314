import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { mustRun, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";
import { useSandbox } from "../support/expect.ts";

const { sandbox, routed } = useSandbox();

// Without the variables through which `npm test` would point npm back at this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name)),
);
const npm = (cwd: string, ...args: string[]) =>
  mustRun("npm", [...args, "--prefer-offline", "--no-audit"], { cwd, env });

function copyWithout(ignoreFile: string) {
  const ignored = [
    ".git",
    ...readFileSync(join(ROOT, ignoreFile), "utf8")
      .split("\n")
      .map((line) => line.replace(/\/$/, "")),
  ];
  const copy = temporaryFolder();
  cpSync(ROOT, copy, { recursive: true, filter: (path) => path === ROOT || !ignored.includes(basename(path)) });
  return copy;
}

async function expectRouting(name: string, command) {
  await sandbox.quiet();
  sandbox.activator.command = command;
  await sandbox.activator.scaleToZero();
  await routed(name);
  await sandbox.quiet();
  assert.equal(await sandbox.activator.scaleToZero(), 0);
}

async function expectInstallable(name: string, specifier: string) {
  const cwd = join(temporaryFolder(), name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), "{}");
  await npm(cwd, "install", specifier);
  assert(existsSync(join(cwd, "node_modules/knative-caddy-router")));
  await expectRouting(name, { file: join(cwd, "node_modules/.bin/caddy-router"), args: ["serve"], cwd });
}

let tarball: string;

test("the buildpack's steps, on a copy filtered by .funcignore, give a function that routes", async () => {
  const cwd = copyWithout(".funcignore");
  assert(!existsSync(join(cwd, "test")) && !existsSync(join(cwd, "node_modules")));
  await npm(cwd, "ci");
  await npm(cwd, "run", "build");
  tarball = join(cwd, (await npm(cwd, "pack")).trim().split("\n").at(-1));
  await npm(cwd, "prune", "--omit=dev");
  assert(!existsSync(join(cwd, "node_modules/esbuild")));
  const { start } = JSON.parse(readFileSync(join(cwd, "package.json"), "utf8")).scripts;
  await expectRouting("built", { file: "sh", args: ["-c", start], cwd });
});

test("installed from npm pack, caddy-router serve routes", () => expectInstallable("packed", tarball));

test("installed from a git URL, caddy-router serve routes", async () => {
  const cwd = copyWithout(".gitignore");
  const git = (...args: string[]) =>
    mustRun("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd });
  await git("init");
  await git("add", ".");
  await git("commit", "--no-gpg-sign", "-m", "Copy");
  await expectInstallable("cloned", `git+file://${cwd}`);
});

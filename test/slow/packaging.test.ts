import assert from "node:assert/strict";
import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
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

const git = (cwd: string, ...args: string[]) =>
  mustRun("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd });

const listed = async (cwd: string, ...args: string[]) =>
  (await git(cwd, "ls-files", "-z", ...args)).split("\0").filter(Boolean);

function copyOf(folder: string, files: string[]) {
  const copy = temporaryFolder();
  for (const file of files) cpSync(join(folder, file), join(copy, file));
  return copy;
}

/** A new repository with this checkout's files and these further ones, none of them added yet. */
async function cloneWith(strays: string[] = []) {
  const files = await listed(ROOT, "--cached", "--others", "--exclude-standard");
  const clone = copyOf(
    ROOT,
    files.filter((file) => lstatSync(join(ROOT, file), { throwIfNoEntry: false })?.isFile()),
  );
  for (const file of strays) {
    mkdirSync(dirname(join(clone, file)), { recursive: true });
    writeFileSync(join(clone, file), "secret");
  }
  await git(clone, "init");
  return clone;
}

/** The pack builder reads .funcignore as git would read a .gitignore. */
const sentToBuild = (clone: string) => listed(clone, "--others", "--exclude-from=.funcignore");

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
  assert.deepEqual(
    readdirSync(join(cwd, "node_modules")).filter((entry) => !entry.startsWith(".")),
    ["knative-caddy-router"],
  );
  await expectRouting(name, { file: join(cwd, "node_modules/.bin/caddy-router"), args: ["serve"], cwd });
}

const FOLDERS = ["", "certs/", "functions/", "functions/http/", "eventing/generator/", "eventing/samples/sign-in/"];
const inEachFolder = (...names: string[]) => FOLDERS.flatMap((folder) => names.map((name) => folder + name));
const SECRETS = inEachFolder(
  ...["tls.key", "tls.crt", "privkey.pem", "wildcard.pfx", "id_ed25519", "kubeconfig"],
  ...[".env", ".env.local", "prod.env", ".npmrc"],
);

test("no key, certificate or .env in the clone reaches git or the image, and no unknown file reaches the image", async () => {
  const unknown = [...inEachFolder("login-secret.yaml", "tls.key.bak"), "token", "certs/wildcard"];
  const clone = await cloneWith([...SECRETS, ...unknown]);
  assert.deepEqual(await sentToBuild(clone), await sentToBuild(await cloneWith()));
  await git(clone, "add", ".");
  assert.deepEqual(
    (await listed(clone)).filter((file) => SECRETS.includes(file)),
    [],
  );
});

test("func's own matcher sees each file of the build, so that a change to one has it build again, and sees no key", async () => {
  const clone = await cloneWith(SECRETS);
  // It knows no `!`, and no wildcard in a pattern that starts with a slash.
  const understood = readFileSync(join(clone, ".funcignore"), "utf8")
    .split("\n")
    .filter((line) => line && !/^(#|!|\/.*\*)/.test(line));
  const seen = await listed(clone, "--others", ...understood.map((pattern) => `--exclude=${pattern}`));
  for (const file of await sentToBuild(clone)) assert(seen.includes(file), file);
  for (const file of SECRETS) assert(!seen.includes(file), file);
});

let tarball: string;

test("the buildpack's steps, on a copy filtered by .funcignore, give a function that routes with no library beside its bundle", async () => {
  const clone = await cloneWith();
  const cwd = copyOf(clone, await sentToBuild(clone));
  assert(!existsSync(join(cwd, "test")) && !existsSync(join(cwd, "node_modules")));
  await npm(cwd, "ci");
  await npm(cwd, "run", "build");
  tarball = join(cwd, (await npm(cwd, "pack")).trim().split("\n").at(-1));
  await npm(cwd, "prune", "--omit=dev");
  // The buildpack moves this folder into the image, and fails if it is gone.
  const left = readdirSync(join(cwd, "node_modules"), { recursive: true, withFileTypes: true });
  assert.deepEqual(
    left.filter((entry) => entry.isFile() && entry.name !== ".package-lock.json"),
    [],
  );
  const { start } = JSON.parse(readFileSync(join(cwd, "package.json"), "utf8")).scripts;
  await expectRouting("built", { file: "sh", args: ["-c", start], cwd });
});

/** Does what an engine would with a Dockerfile, with a folder for each stage and this machine's Node for the base image. */
async function withoutEngine(context: string) {
  const stages = {};
  let [root, cwd, command] = ["", "", [] as string[]];
  const instructions = {
    FROM: (_image, _as, name) => {
      stages[name] = root = temporaryFolder();
    },
    WORKDIR: (path) => {
      cwd = join(root, path);
    },
    COPY: (...paths) => {
      const from = paths[0].startsWith("--from=") ? stages[paths.shift().slice("--from=".length)] : context;
      const to = paths.pop();
      for (const path of paths)
        cpSync(join(from, path), join(cwd, to, to.endsWith("/") ? basename(path) : ""), { recursive: true });
    },
    RUN: (...words) => mustRun("sh", ["-c", words.join(" ")], { cwd, env }),
    USER: (id) => assert(Number(id) > 0),
    CMD: (...words) => {
      command = JSON.parse(words.join(" "));
    },
  };
  for (const line of readFileSync(join(context, "Dockerfile"), "utf8").match(/^[^#\n].*/gm)) {
    const [name, ...words] = line.split(" ");
    await instructions[name](...words);
  }
  return { cwd, command };
}

test("the Dockerfile's steps give the same bundle, with nothing else of the clone, and its command routes", async () => {
  const context = temporaryFolder();
  const clone = await cloneWith(SECRETS);
  for (const path of readFileSync(join(clone, ".dockerignore"), "utf8").match(/(?<=^!).*/gm))
    cpSync(join(clone, path), join(context, path), { recursive: true });
  cpSync(join(clone, "Dockerfile"), join(context, "Dockerfile"));
  const { cwd, command } = await withoutEngine(context);
  const bundleIn = (folder: string) =>
    readdirSync(join(folder, "dist")).map((file) => [file, readFileSync(join(folder, "dist", file), "utf8")]);
  assert.deepEqual(readdirSync(cwd), ["LICENSE", "dist", "package.json"]);
  assert(isDeepStrictEqual(bundleIn(cwd), bundleIn(dirname(tarball))), "The buildpack's bundle differs");
  assert.equal(`exec ${command.join(" ")}`, JSON.parse(readFileSync(join(cwd, "package.json"), "utf8")).scripts.start);
  await expectRouting("imaged", { file: process.execPath, args: command.slice(1), cwd });
});

test("installed from npm pack, caddy-router serve routes", () => expectInstallable("packed", tarball));

test("installed from a git URL, caddy-router serve routes", async () => {
  const cwd = await cloneWith();
  await git(cwd, "add", ".");
  await git(cwd, "commit", "--no-gpg-sign", "-m", "Copy");
  await expectInstallable("cloned", `git+file://${cwd}`);
});

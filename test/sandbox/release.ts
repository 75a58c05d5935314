// A released version, built from this project's own history, for whatever compares with it or upgrades from it.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { mustRun } from "./processes.ts";
import { ROOT } from "./programs.ts";

/** Oldest first. */
export const RELEASES = ["e68d344", "1a7dc8d"] as const;
type Commit = (typeof RELEASES)[number];

export const [RELEASE] = RELEASES;

const inHistory = (commit: Commit) =>
  spawnSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: ROOT }).status === 0;

/** The options of a test that calls `release`. A shallow clone or a source archive lacks the commits. */
export const needsRelease = { skip: RELEASES.every(inHistory) ? (false as const) : "The git history lacks a release" };

const building = new Map<Commit, Promise<void>>();

/** Builds the release on first use. `command` can be assigned to the activator's. */
export async function release(commit: Commit = RELEASE) {
  const root = join(ROOT, ".sandbox", `release-${commit}`);
  if (!existsSync(root)) await (building.get(commit) ?? building.set(commit, build(commit, root)).get(commit));
  const { start } = JSON.parse(readFileSync(join(root, "package.json"), "utf8")).scripts;
  const args: string[] = start.replace(/^exec node /, "").split(" ");
  return { root, cli: join(root, "dist/main.js"), command: { file: process.execPath, args, cwd: root } };
}

/** The folder gets its name only once it is complete, so another process never sees half a build. */
async function build(commit: Commit, root: string) {
  mkdirSync(dirname(root), { recursive: true });
  const draft = mkdtempSync(`${root}-`);
  // Without the variables through which `npm test` would point npm back at this checkout.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name)),
  );
  try {
    const archive = join(draft, "source.tar");
    await mustRun("git", ["archive", "--output", archive, commit], { cwd: ROOT });
    await mustRun("tar", ["-xf", archive], { cwd: draft });
    rmSync(archive);
    await mustRun("npm", ["ci", "--include=dev", "--prefer-offline", "--no-audit"], { cwd: draft, env });
    // An npm that is set to ignore scripts skips `prepare`.
    if (!existsSync(join(draft, "dist"))) await mustRun("npm", ["run", "build"], { cwd: draft, env });
    renameSync(draft, root);
  } catch (error) {
    // Another process may have finished first, and its build is as good.
    if (!existsSync(root)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

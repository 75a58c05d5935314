import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { run, temporaryFolder } from "../sandbox/processes.ts";
import { ROOT } from "../sandbox/programs.ts";

test("the linter refuses each import of a type that goes against the layout in docs/architecture.md, and no other", async () => {
  const rows = [...readFileSync(join(ROOT, "docs/architecture.md"), "utf8").matchAll(/^\| (`\w+\/.*?) \|/gm)];
  const folders = rows.flatMap(([, cell], row) =>
    [...cell.matchAll(/`([\w/]+)\/`/g)].map(([, name]) => ({
      row,
      path: name.includes("/") ? name : `functions/${name}`,
    })),
  );
  assert.equal(folders.length, 12);

  const cwd = temporaryFolder();
  cpSync(join(ROOT, "biome.json"), join(cwd, "biome.json"));
  const against = [];
  for (const from of folders) {
    mkdirSync(join(cwd, from.path), { recursive: true });
    for (const [index, to] of folders.filter((other) => other !== from).entries()) {
      const file = `${from.path}/${index}.ts`;
      writeFileSync(join(cwd, file), `import type { T } from "${relative(from.path, to.path)}/x.ts";\n`);
      if (to.row >= from.row) against.push(file);
    }
  }
  const args = [
    "lint",
    "--vcs-enabled=false",
    "--only=style/noRestrictedImports",
    "--reporter=github",
    "--max-diagnostics=none",
  ];
  const { stdout } = await run(process.execPath, [join(ROOT, "node_modules/.bin/biome"), ...args], { cwd });
  const refused = [...stdout.matchAll(/file=.*?((?:functions|eventing)\/[^,]+),/g)].map(([, file]) => file);
  assert.deepEqual(refused.sort(), against.sort());
});

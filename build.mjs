import { rmSync } from "node:fs";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: ["functions/main.ts"],
  outdir: "dist",
  // The bundle holds every library, so package.json lists them all as devDependencies, which the buildpack prunes.
  bundle: true,
  // Each dynamic import becomes a chunk, so a cold start parses neither the CLI nor client-node.
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  // The bundled CommonJS libraries call require() for Node's own modules. One of those is the deprecated punycode, of
  // which Node would not warn a library that is still in node_modules.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);process.noDeprecation=true;',
  },
  logLevel: "warning",
});

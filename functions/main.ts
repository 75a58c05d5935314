#!/usr/bin/env node
// A bare `serve` is what Knative runs on every cold start, so it does not load the CLI.
const args = process.argv.slice(2);
if (args.length === 1 && args[0] === "serve") await (await import("./serve.ts")).serve({});
else await (await import("./cli/program.ts")).run(args);

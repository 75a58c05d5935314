#!/usr/bin/env node
import { serve } from "./serve.ts";

const args = process.argv.slice(2);
// A bare `serve` is what Knative runs on every cold start, so it does not load the CLI.
if (args.length === 1 && args[0] === "serve") await serve({});
else await (await import("./cli/program.ts")).run(args, serve);

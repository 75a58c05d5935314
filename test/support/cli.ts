import { run } from "../sandbox/processes.ts";
import { CLI } from "../sandbox/sandbox.ts";

/** The built CLI, with nothing in its environment but `env`. */
export const cli = (args: string[], env = {}) => run(process.execPath, [CLI, ...args], { env });

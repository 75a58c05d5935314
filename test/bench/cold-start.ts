import { call } from "../sandbox/http.ts";
import { start } from "../sandbox/processes.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { viaBroker } from "../sandbox/stand-ins/broker.ts";
import { eventFor } from "../sandbox/stand-ins/sources.ts";
import { range, until } from "../sandbox/waiting.ts";
import { median, nameAt, timed } from "./measure.ts";

const BARE =
  'require("node:http").createServer((_, r) => r.writeHead(204).end()).listen(process.env.PORT, "127.0.0.1")';

/** From spawning the process to the 204 for its first event, beside a server that does nothing. */
export async function measureColdStart(sandbox: Sandbox, rounds: number) {
  const { activator, kube } = sandbox;
  await activator.scaleToZero();
  const event = viaBroker(eventFor("update", await kube.get("Deployment", "default", nameAt(0))));
  const sample = async (args: string[]) => {
    let server;
    const took = await timed(() => {
      server = start(process.execPath, args, { env: activator.environment, cwd: activator.command.cwd });
      return until(async () => (await call(activator.instanceUrl, { method: "POST", ...event })).status === 204, {
        everyMs: 5,
      });
    });
    await server.stop();
    return took;
  };
  const [bare, ours] = [[], []];
  for (const _ of range(rounds)) {
    bare.push(await sample(["-e", BARE]));
    ours.push(await sample(activator.command.args));
  }
  return { bareMs: median(bare), oursMs: median(ours) };
}

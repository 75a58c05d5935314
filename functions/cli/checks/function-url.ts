import { FUNCTION_PROBE } from "../../caddy/admin/server.ts";
import { quote } from "../../plan/reasons.ts";
import { fail, notChecked, type Outcome, ok, warn } from "../check.ts";
import type { Context, Look } from "../context.ts";

/** Each lasts as long as a read of Caddy may, and a start from zero can take several. */
const ATTEMPTS = 5;

/** Has Caddy call the function as it does to wake a sleeper. That starts a function which is at zero. */
export async function checkFunctionUrl({ settings }: Context, replicas: readonly Look[]): Promise<Outcome> {
  const { functionUrl } = settings;
  const admin = replicas.find(({ caddyState }) => caddyState)?.caddy.admin;
  if (!admin || !functionUrl) return notChecked("No Caddy can be asked whether it reaches the function");
  const { host, hostname, port } = new URL(functionUrl);
  const path = `${FUNCTION_PROBE.path}?${new URLSearchParams({ host, address: `${hostname}:${port || 80}` })}`;
  const broken = (cause: string): Outcome =>
    fail(
      `No request can wake a sleeper, since Caddy does not reach this installation's function at FUNCTION_URL ${functionUrl}: ${cause}`,
      "Correct FUNCTION_URL or leave it out, and see that the function starts and that no NetworkPolicy keeps Caddy from it",
    );
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const answer = await admin.get(path).catch(() => undefined);
    if (!answer) continue;
    if (answer.status !== 200)
      return notChecked(`This Caddy's admin site lacks the ${FUNCTION_PROBE.path} block of today's manifests`);
    const said = answer.text.trim();
    if (said === settings.routerNamespace) return ok(`Caddy reaches the function at ${functionUrl}`);
    if (said === "status 404")
      return warn(
        `At FUNCTION_URL ${functionUrl} is an older function, or something else`,
        "Run func deploy, or correct FUNCTION_URL",
      );
    return broken(said.startsWith("error: ") ? said.slice("error: ".length) : `the answer is ${quote(said)}`);
  }
  return broken("nothing answers");
}

import { Reader } from "../cluster/reader.ts";
import { type Plan, plan } from "../plan/plan.ts";
import { EVERYTHING } from "../plan/scope.ts";
import { OPEN_SITE } from "../plan/site.ts";
import { EMPTY_TABLE } from "../plan/table.ts";
import { type Context, type Look, lookAtCaddy } from "./context.ts";

export interface Survey {
  /** Each replica, with the plan for it if it could be read. */
  replicas: Array<Look & { plan?: Plan }>;
  /** The first readable replica's plan, else the one for an empty Caddy. */
  plan: Plan;
  errors: string[];
}

/** Plans everything as the function would, and writes nothing. */
export async function survey(context: Context): Promise<Survey> {
  const { looks, errors } = await lookAtCaddy(context);
  const { view } = await new Reader(context.api, context.settings).read(EVERYTHING);
  const input = { rules: context.settings, view };
  const replicas = looks.map((look) => ({ ...look, plan: look.snapshot && plan({ ...input, ...look.snapshot }) }));
  return {
    replicas,
    plan: replicas.find((replica) => replica.plan)?.plan ?? plan({ ...input, table: EMPTY_TABLE, site: OPEN_SITE }),
    errors: [...errors, ...view.failures.map(({ message }) => message)],
  };
}

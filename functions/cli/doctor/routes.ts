import { keyOf } from "../../plan/model.ts";
import { sleep } from "../../runtime/time.ts";
import type { Context } from "../context.ts";
import { type Survey, survey } from "../survey.ts";
import { mountedCertificates } from "../walk/certificate.ts";
import type { Step } from "../walk/step.ts";
import { Walker } from "../walk/walk.ts";
import { type Finding, findings, notChecked, warning } from "./finding.ts";

/** A change that is only on its way has landed by then, unless the function has to start first. */
const SECOND_LOOK_MS = 3_000;
const MAX_SHOWN = 3;

const some = (items: readonly string[]): string =>
  [...items.slice(0, MAX_SHOWN), ...(items.length > MAX_SHOWN ? [`and ${items.length - MAX_SHOWN} more`] : [])].join(
    ", ",
  );

/** For each replica, what a sync would change. */
const differences = ({ replicas }: Survey): Map<string, string[]> =>
  new Map(
    replicas.map(({ name, snapshot, changes }) => [
      name,
      [...(snapshot?.intact === false ? ["the route as a whole"] : []), ...changes.map(({ route }) => route.host)],
    ]),
  );

export async function checkRoutes(context: Context, first: Survey): Promise<Finding[]> {
  const readable = first.replicas.filter(({ snapshot }) => snapshot && !snapshot.proxy.obstacle);
  const [failure] = first.plan.state.failures;
  if (failure) return [notChecked("routes", failure.message)];
  if (readable.length === 0) return [notChecked("routes", "No Caddy can be compared with the plan")];

  const before = differences(first);
  const differs = readable.some(({ name }) => before.get(name)?.length);
  const second = differs ? await sleep(SECOND_LOOK_MS).then(() => survey(context)) : first;
  const after = differences(second);
  const faults = second.replicas.flatMap(({ name, snapshot }) => {
    const lasting = after.get(name)?.filter((what) => before.get(name)?.includes(what)) ?? [];
    if (lasting.length === 0) return [];
    const what = snapshot?.proxy.lookup ? "has an empty host table" : "is empty";
    const fault = snapshot?.empty ? `${what}, so it serves no workspace` : `differs from the plan in ${some(lasting)}`;
    return [`${name} ${fault}. Run caddy-router sync, and see the function's log for why it did not do that`];
  });
  const unread = first.replicas.filter((replica) => !readable.includes(replica));
  return [
    ...findings("routes", faults, `As planned on ${some(readable.map(({ name }) => name))}`),
    ...unread.map(({ name }) => notChecked("routes", `${name} cannot be compared with the plan`)),
  ];
}

/** A tenant's mistake is no fault of the installation. One in POLICY_NAMESPACE closes everyone's hosts. */
export function checkPolicies({ settings }: Context, { plan }: Survey): Finding[] {
  const unread = plan.state.failures.find(({ part }) => part === "policies");
  if (unread) return [notChecked("policies", unread.message)];
  const refused = plan.policies.flatMap(({ source, conditions: [accepted] }): Finding[] => {
    const result = source.namespace === settings.policyNamespace ? "fail" : "warn";
    const detail = `RoutePolicy ${keyOf(source)} is not accepted, so its targets answer 503: ${accepted?.message}`;
    return accepted?.status === "True" ? [] : [{ check: "policies", result, detail }];
  });
  return refused.length > 0 ? refused : findings("policies", [], "Every RoutePolicy is accepted");
}

/** The steps of a visitor's way that many hosts share. `status` has the rest. */
export async function checkWay(context: Context, found: Survey): Promise<Finding[]> {
  const walker = new Walker(context, found);
  const steps = (await Promise.all(found.results.map((result) => walker.glance(result)))).flat();
  const at = (wanted: Step["step"], result: Step["result"]): string[] => [
    ...new Set(
      steps
        .filter((one) => one.step === wanted && one.result === result)
        .map(({ detail, fix }) => (fix ? `${detail}. ${fix}` : detail)),
    ),
  ];
  const uncovered = at("certificate", "warn");
  const more = uncovered.length > MAX_SHOWN ? [`The same holds for ${uncovered.length - MAX_SHOWN} more hosts`] : [];
  const unknown = at("auth-service", "not-checked").map((detail) => notChecked("auth-services", detail));
  const dead = at("auth-service", "fail");
  return [
    ...(dead.length === 0 && unknown.length > 0
      ? unknown
      : findings("auth-services", dead, "Each that is in use answers")),
    ...(uncovered.length > 0
      ? [...uncovered.slice(0, MAX_SHOWN), ...more].map((detail) => warning("certificates", detail))
      : [await otherwiseOfCertificates(context, found)]),
  ];
}

async function otherwiseOfCertificates(context: Context, { replicas }: Survey): Promise<Finding> {
  const ok = (detail: string): Finding => ({ check: "certificates", result: "ok", detail });
  if ((await mountedCertificates(context)).length > 0) return ok("The TLS Secrets cover every host");
  return replicas.some(({ snapshot }) => snapshot?.proxy.tls === false)
    ? ok("Caddy serves plain HTTP")
    : notChecked(
        "certificates",
        "There is no TLS Secret to read. caddy-router status NAME asks Caddy for one host's certificate",
      );
}

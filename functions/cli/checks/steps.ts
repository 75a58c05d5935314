/** Checks each step of a visitor's way to a Pod, for `status` and `doctor`. */

import type { X509Certificate } from "node:crypto";
import { TableDown } from "../../caddy/table.ts";
import { addressOf } from "../../model/addresses.ts";
import { annotation, READ } from "../../model/annotations.ts";
import { keyOf, type Workload } from "../../model/objects.ts";
import { quote, REASONS, type Reason, type Refusal } from "../../model/reasons.ts";
import { waitingReasonOf } from "../../model/waiting-reasons.ts";
import { serviceKeyOf } from "../../plan/backend.ts";
import { type HostResult, type Result, refusalsOf } from "../../plan/result.ts";
import type { Route } from "../../plan/route.ts";
import { isOpen } from "../../plan/route.ts";
import type { Context } from "../context.ts";
import { type Check, fail, named, notChecked, ok, type Verdict, warn } from "../output.ts";
import { NO_RESYNC, type Snapshot, staleHostsIn } from "../snapshot.ts";
import {
  checkServedCertificate,
  failedOrder,
  judgeCertificates,
  mountedCertificates,
  orderedOnDemand,
} from "./certificate.ts";
import { checkFunctionUrl } from "./function.ts";
import { checkPod } from "./pod.ts";
import {
  annotateCommand,
  type Connection,
  checkAuthService,
  checkConnection,
  checkPort,
  endInTemplate,
  endOf,
  kubectl,
  portOf,
  tryConnecting,
} from "./port.ts";

type Step = "selected" | "pod" | "port" | "policy" | "auth-service" | "caddy" | "certificate" | "connection";

/** The step that each reason fails, if not `selected`. A reason with `none` is left for `checkPod` to explain. */
const STEP_OF: Partial<Record<Reason, Step | "none">> = {
  NoReadyPod: "none",
  Sleeping: "none",
  ScaledToZero: "pod",
  MultipleReplicas: "pod",
  HostNetwork: "pod",
  UnsafeAddress: "pod",
  ServiceNotFound: "pod",
  ServiceRefused: "pod",
  InvalidPort: "port",
  NoOwner: "policy",
  OwnerNotChecked: "policy",
  PolicyNotApplied: "policy",
  PolicyUnreadable: "policy",
};

function fixFor({ reason, message }: Refusal, workload: Workload): string {
  const [declared] = workload.template.ports;
  const isMainPort = message.includes(quote(annotation(workload, "port")?.toLowerCase() ?? ""));
  if (reason === "InvalidPort" && isMainPort && declared && !serviceKeyOf(workload))
    return annotateCommand(workload, READ.port, declared.port);
  if (reason === "ScaledToZero") return `${kubectl("scale", workload)} --replicas=1`;
  if (reason === "Disabled") return `${kubectl("annotate", workload)} ${READ.enabled}-`;
  if (reason === "NotEnabled")
    return `Nothing, if it is a database. To publish it, run ${annotateCommand(workload, READ.enabled, "true")}`;
  return reason === "NoOwner" ? annotateCommand(workload, READ.owner, "OWNERS_EMAIL") : REASONS[reason].fix;
}

function checkReplica(
  { name, caddyState, changes, cause }: Snapshot["replicas"][number],
  id: string | undefined,
): Verdict {
  if (cause instanceof TableDown) return fail(cause.message, "caddy-router doctor");
  if (!caddyState) return notChecked(`${name} cannot be read from here`);
  if (caddyState.proxy.obstacle) return fail(caddyState.proxy.obstacle, "Correct CADDY_SERVER_NAME");
  if (staleHostsIn(caddyState).includes(caddyState.routes.get(id ?? "")?.host ?? ""))
    return fail(`${name} has closed the host. ${NO_RESYNC}`, "caddy-router doctor");
  const action = changes.find(({ route }) => route.id === id)?.action;
  if (!action && caddyState.intact) return ok(`${name} has the route${caddyState.table ? " in its host table" : ""}`);
  const fault = action === "create" ? "lacks the route" : "has an old or an edited route";
  return fail(`${name} ${fault}`, "caddy-router sync, and caddy-router doctor to see why it fell behind");
}

const selectedTwice = ({ rivals: [rival] }: Result): Verdict | undefined =>
  rival
    ? warn(`The installation in namespace ${rival} selects it too, so it stays awake`, "caddy-router doctor")
    : undefined;

const NO_POD = notChecked("Its route leads to no Pod just now");

type Pending = [Step, () => Verdict | Promise<Verdict>];

/** Follows a visitor's way to a Pod, as far as it can be seen from where the CLI runs. */
export class Checker {
  readonly #context: Context;
  readonly #snapshot: Snapshot;
  readonly #authServices = new Map<string, Promise<Verdict>>();
  #certificates: Promise<X509Certificate[]> | undefined;
  #functionUrl: Promise<Verdict> | undefined;

  constructor(context: Context, snapshot: Snapshot) {
    this.#context = context;
    this.#snapshot = snapshot;
  }

  /** Checks the steps to one host, and stops after the first that fails. */
  async checksFor(result: Result, host: HostResult | undefined): Promise<Check[]> {
    const { workload } = result;
    const refusal = host ? host.refusal : refusalsOf(result)[0];
    const refusedAt = refusal && (STEP_OF[refusal.reason] ?? "selected");
    const steps: Check[] = [];
    for (const [step, check] of await this.#checks(result, host)) {
      const isRefused = refusal && step === refusedAt;
      const outcome = isRefused
        ? fail(`${refusal.reason}: ${refusal.message}`, fixFor(refusal, workload))
        : await check();
      steps.push(named(step, outcome));
      if (outcome.result === "fail") break;
    }
    return steps;
  }

  /** Returns a workload's problems, using only checks that are cheap enough to run on thousands of workloads. */
  async summary(result: Result): Promise<Check[]> {
    const { workload, hosts } = result;
    const { state } = this.#snapshot.plan;
    const [main] = hosts;
    const [rivalry, cannotWake] = [selectedTwice(result), await this.#cannotWake(result)];
    const steps = [rivalry && named("selected", rivalry), cannotWake && named("pod", cannotWake)].filter(
      (step) => step !== undefined,
    );
    if (main?.refusal?.reason === "NoReadyPod" && waitingReasonOf(workload, state.pods.get(workload.uid) ?? [])) {
      steps.push(named("pod", fail(main.refusal.message, `caddy-router status ${keyOf(workload)}`)));
    }
    if (main?.route) steps.push(named("port", this.#checkPort(result, main, "unknown")));
    return [...steps, ...(await this.#sharedSteps(result))].filter(({ result }) => result !== "ok");
  }

  /** Checks the auth service and the certificate of each of a workload's hosts. */
  async #sharedSteps({ hosts }: Result): Promise<Check[]> {
    const steps: Check[] = [];
    const certificates = await this.#mounted();
    for (const route of hosts.flatMap(({ route }) => route ?? [])) {
      steps.push(named("auth-service", await this.checkAuth(route)));
      if (certificates.length > 0 && !orderedOnDemand(route.host, certificates, this.#context))
        steps.push(named("certificate", judgeCertificates(route.host, certificates)));
    }
    return steps;
  }

  async #checks(result: Result, host: HostResult | undefined): Promise<Pending[]> {
    const { state } = this.#snapshot.plan;
    const { claim, route } = host ?? {};
    const withRoute = (check: (route: Route) => Verdict | Promise<Verdict>) => () =>
      route ? check(route) : notChecked("There is no route");
    const connection =
      claim && route?.upstream ? await this.#connectTo(endOf(claim, route, state).upstream) : "unknown";

    return [
      [
        "selected",
        () => selectedTwice(result) ?? ok(`${keyOf(result.workload)} has the host ${claim?.host}${route?.path ?? ""}`),
      ],
      ["pod", async () => (await this.#cannotWake(result)) ?? checkPod(this.#context.kube, result)],
      ["port", () => this.#checkPort(result, host, connection)],
      [
        "policy",
        withRoute(() =>
          ok(host?.effective && Object.keys(host.effective.origins).length > 0 ? "Its policies apply" : "It has none"),
        ),
      ],
      ["auth-service", withRoute((one) => this.checkAuth(one))],
      ...this.#replicaChecks(claim?.id),
      ["certificate", withRoute(({ host }) => this.#checkCertificate(host))],
      ["connection", () => (claim && route?.upstream ? checkConnection(claim, route, state, connection) : NO_POD)],
    ];
  }

  #checkPort({ mainPort }: Result, host: HostResult | undefined, connection: Connection): Verdict {
    if (!host?.route || !isOpen(host.route.config)) return notChecked("The host is closed, or has no route");
    const { claim, route } = host;
    const end = route.upstream ? endOf(claim, route, this.#snapshot.plan.state) : endInTemplate(claim, mainPort);
    return end ? checkPort(claim, end, connection) : NO_POD;
  }

  async #cannotWake({ workload, role }: Result): Promise<Verdict | undefined> {
    if (workload.sleep !== "asleep" || role !== "manager") return undefined;
    this.#functionUrl ??= checkFunctionUrl(this.#context, this.#snapshot.replicas);
    const outcome = await this.#functionUrl;
    return outcome.fix ? outcome : undefined;
  }

  #replicaChecks(id: string | undefined): Pending[] {
    const { replicas, errors } = this.#snapshot;
    if (replicas.length === 0) return [["caddy", () => fail(errors[0] ?? "There is no Caddy", "caddy-router doctor")]];
    return replicas.map((replica) => ["caddy", () => checkReplica(replica, id)]);
  }

  /** Each auth service is checked once, however many routes use it. */
  checkAuth({ config }: Route): Promise<Verdict> | Verdict {
    const upstream = config.auth?.forward?.upstream;
    const known = upstream && this.#authServices.get(upstream);
    if (!upstream || known) return known || ok("None is asked");
    const service = [...this.#snapshot.plan.state.services.values()].find(
      ({ address }) => address === addressOf(upstream),
    );
    if (!service) return notChecked("Its Service cannot be read");
    const outcome = checkAuthService(this.#context.kube, service, portOf(upstream), (to) => this.#connectTo(to));
    this.#authServices.set(upstream, outcome);
    return outcome;
  }

  async #checkCertificate(host: string): Promise<Verdict> {
    const certificates = await this.#mounted();
    const ordered = orderedOnDemand(host, certificates, this.#context);
    if (ordered) return (await failedOrder(host, this.#context)) ?? ordered;
    if (certificates.length > 0) return judgeCertificates(host, certificates);
    const replica = this.#snapshot.replicas.find(({ caddyState }) => caddyState);
    if (!replica) return notChecked("No Caddy can be read from here");
    if (!replica.caddyState?.proxy.tls) return ok("Caddy serves plain HTTP");
    return new URL(replica.url).hostname === "localhost"
      ? notChecked("A port-forward leads only to Caddy's Admin API")
      : checkServedCertificate(host, replica);
  }

  #mounted(): Promise<X509Certificate[]> {
    this.#certificates ??= mountedCertificates(this.#context);
    return this.#certificates;
  }

  /** Connects only if the CLI has reached Caddy's Pods. Outside the cluster, a Pod's IP may be another machine's. */
  async #connectTo(upstream: string): Promise<Connection> {
    const isInside =
      this.#context.settings.caddyPodSelector && this.#snapshot.replicas.some(({ caddyState }) => caddyState);
    return isInside ? tryConnecting(upstream) : "unknown";
  }
}

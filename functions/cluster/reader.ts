import { serviceKeyOf } from "../plan/backend.ts";
import { keyOf, type Named, type Rules, type Service } from "../plan/model.ts";
import { authServiceKeyOf, type RoutePolicy } from "../plan/policy.ts";
import { ALL, includesNamespace, isEverything, type Scope, scopeOf, union } from "../plan/scope.ts";
import { formatSelector } from "../plan/selector.ts";
import { emptyView, type Failure, failed, type View } from "../plan/view.ts";
import { messageOf } from "../runtime/errors.ts";
import { hasStatus, type KubeApi, pathOf, RESOURCES } from "./api.ts";
import { type HasMetadata, toClaimant } from "./objects.ts";
import { toPolicy } from "./policy-spec.ts";
import { getServices, getWorkloads, listWorkloads, MAX_BY_NAME, namesByNamespace } from "./workloads.ts";

/** Whether Deployments in this namespace may get routes. */
export const isListed = ({ namespaces, caddyNamespace }: Rules, namespace: string): boolean =>
  namespace !== caddyNamespace && (namespaces.includes(ALL) || namespaces.includes(namespace));

/** Builds the view of one pass. A failed read is recorded against its namespace and stops no other. */
export class Reader {
  readonly view: View = emptyView();
  readonly #api: KubeApi;
  readonly #settings: Rules;

  constructor(api: KubeApi, settings: Rules) {
    this.#api = api;
    this.#settings = settings;
  }

  /** Adds a scope to the view. An unlisted namespace reads as empty, so its routes go. */
  async read(asked: Scope): Promise<void> {
    const byName = namesByNamespace([...asked.keys].filter((key) => !this.view.scope.keys.has(key)));
    const crowded = [...byName].filter(([, names]) => names.length > MAX_BY_NAME).map(([namespace]) => namespace);
    const scope = union([asked, scopeOf({ namespaces: crowded })]);
    this.view.scope = union([this.view.scope, scope]);

    const listed = (namespace: string): boolean => isListed(this.#settings, namespace);
    const whole = isEverything(scope) ? this.#settings.namespaces : [...scope.namespaces].filter(listed);
    const partial = [...byName.keys()].filter((namespace) => listed(namespace) && !includesNamespace(scope, namespace));
    await Promise.all([
      ...whole.map((namespace) => this.#workloads(namespace)),
      ...partial.map((namespace) => this.#workloads(namespace, byName.get(namespace))),
      scope.claims && this.#claims(),
    ]);
    const inhabited = (namespace: string): boolean =>
      (byName.get(namespace) ?? []).some((name) => this.view.workloads.has(keyOf({ namespace, name })));
    const units = [...whole, ...partial.filter(inhabited)];
    // Policies are read after Pods, so that one which existed before a Pod was Ready is never missed.
    const { policyNamespace } = this.#settings;
    const cluster =
      policyNamespace && (units.length > 0 || includesNamespace(scope, policyNamespace)) ? [policyNamespace] : [];
    const policyUnits = units.includes(ALL) ? [ALL] : [...new Set([...units, ...cluster])];
    await Promise.all(policyUnits.map((namespace) => this.#policies(namespace)));
  }

  #workloads(namespace: string, names?: string[]): Promise<void> {
    return this.#attempt("workloads", namespace, async () => {
      const read = await (names ? getWorkloads(this.#api, namespace, names) : listWorkloads(this.#api, namespace));
      const workloads = read.workloads.filter((workload) => this.#isListed(workload));
      this.#keepServices(
        await getServices(
          this.#api,
          workloads.flatMap((workload) => serviceKeyOf(workload) ?? []),
        ),
      );
      for (const workload of workloads) this.view.workloads.set(keyOf(workload), workload);
      for (const pod of read.pods) {
        if (!pod.started || pod.terminating || pod.hostNetwork) continue;
        this.view.addresses.set(pod.address, keyOf({ namespace: pod.namespace, name: pod.deployment ?? "" }));
      }
      if (read.versions) this.view.versions.set(namespace, read.versions);
    });
  }

  async #claims(): Promise<void> {
    const options = { metadataOnly: true, labelSelector: formatSelector(this.#settings.labelSelector) };
    const unread = this.#settings.namespaces.filter((namespace) => !includesNamespace(this.view.scope, namespace));
    const lists = unread.map((namespace) =>
      this.#attempt("claims", namespace, async () => {
        const { items } = await this.#api.list(pathOf(RESOURCES.deployments, namespace), toClaimant, options);
        for (const claimant of items) if (this.#isListed(claimant)) this.view.claimants.push(claimant);
      }),
    );
    await Promise.all(lists);
  }

  async #policies(namespace: string): Promise<void> {
    const forEveryone = namespace === this.#settings.policyNamespace;
    if (!forEveryone && failed(this.view, "workloads", namespace)) return;
    await this.#attempt("policies", namespace, async () => {
      const all = await this.#listPolicies(namespace);
      const policies = all.filter(
        (policy) => this.#isListed(policy) || policy.namespace === this.#settings.policyNamespace,
      );
      this.#keepServices(
        await getServices(
          this.#api,
          policies.flatMap((policy) => authServiceKeyOf(policy) ?? []),
        ),
      );
      this.view.policies.delete(namespace);
      for (const policy of policies) {
        this.view.policies.set(policy.namespace, [...(this.view.policies.get(policy.namespace) ?? []), policy]);
      }
    });
  }

  async #listPolicies(namespace: string): Promise<RoutePolicy[]> {
    try {
      return (await this.#api.list(pathOf(RESOURCES.policies, namespace), toPolicy)).items;
    } catch (error) {
      const crdIsMissing = hasStatus(error, 404);
      if (crdIsMissing) return [];
      throw error;
    }
  }

  async #attempt(part: Failure["part"], namespace: string, read: () => Promise<void>): Promise<void> {
    try {
      await read();
    } catch (error) {
      const forbidden = hasStatus(error, 403);
      const forEveryone = part === "policies" && namespace === this.#settings.policyNamespace;
      if (forbidden && !forEveryone && (await this.#isGone(namespace))) return;
      this.view.failures.push({ namespace: forEveryone ? ALL : namespace, part, forbidden, message: messageOf(error) });
    }
  }

  /** Deleting a namespace deletes our Role in it, so from then on it answers 403. */
  async #isGone(namespace: string): Promise<boolean> {
    if (namespace === ALL) return false;
    return this.#api.get<HasMetadata>(pathOf(RESOURCES.namespaces, ALL, namespace)).then(
      (found) => !found || Boolean(found.metadata?.deletionTimestamp),
      () => false,
    );
  }

  #isListed({ namespace }: Named): boolean {
    return isListed(this.#settings, namespace);
  }

  #keepServices(services: readonly Service[]): void {
    for (const service of services) this.view.services.set(keyOf(service), service);
  }
}

import { serviceKeyOf } from "../plan/backend.ts";
import { type Key, keyOf, type Named, type Rules } from "../plan/model.ts";
import { authServiceKeyOf, type RoutePolicy } from "../plan/policy.ts";
import { ALL, includesNamespace, isEverything, type Scope, scopeOf, union } from "../plan/scope.ts";
import { formatSelector } from "../plan/selector.ts";
import { emptyView, type Failure, failed, type View } from "../plan/view.ts";
import { messageOf } from "../runtime/errors.ts";
import { hasStatus, type KubeApi, pathOf, RESOURCES } from "./api.ts";
import { type HasMetadata, toClaimant } from "./objects.ts";
import { toPolicy } from "./policy-spec.ts";
import {
  type Found,
  getServices,
  getWorkloads,
  listWorkloads,
  MAX_BY_NAME,
  namesByNamespace,
  withPods,
} from "./workloads.ts";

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
  async read(asked: Scope): Promise<this> {
    const byName = namesByNamespace([...asked.keys].filter((key) => !this.view.scope.keys.has(key)));
    const crowded = [...byName].filter(([, names]) => names.length > MAX_BY_NAME).map(([namespace]) => namespace);
    const scope = union([asked, scopeOf({ namespaces: crowded })]);
    this.view.scope = union([this.view.scope, scope]);

    const listed = (namespace: string): boolean => isListed(this.#settings, namespace);
    const whole = isEverything(scope) ? this.#settings.namespaces : [...scope.namespaces].filter(listed);
    const partial = [...byName.keys()].filter((namespace) => listed(namespace) && !includesNamespace(scope, namespace));
    const found = new Map<string, Found>();
    const find = (namespace: string, names?: string[]): Promise<void> =>
      this.#attempt("workloads", namespace, async () => {
        found.set(
          namespace,
          await (names ? getWorkloads(this.#api, namespace, names) : listWorkloads(this.#api, namespace)),
        );
      });
    await Promise.all([
      ...whole.map((namespace) => find(namespace)),
      ...partial.map((namespace) => find(namespace, byName.get(namespace))),
      scope.claims && this.#claims(),
    ]);

    // Policies are read after Pods, so that one which existed before a Pod was Ready is never missed.
    const inhabited = [...whole, ...partial.filter((namespace) => found.get(namespace)?.deployments.length)];
    await Promise.all([
      ...[...found].map(([namespace, objects]) => this.#workloads(namespace, objects)),
      ...this.#withPolicyNamespace(inhabited, scope).map((namespace) => this.#policies(namespace)),
    ]);
    return this;
  }

  #withPolicyNamespace(namespaces: string[], scope: Scope): string[] {
    const { policyNamespace } = this.#settings;
    if (namespaces.includes(ALL)) return [ALL];
    const applies = policyNamespace && (namespaces.length > 0 || includesNamespace(scope, policyNamespace));
    return applies ? [...new Set([...namespaces, policyNamespace])] : namespaces;
  }

  #workloads(namespace: string, found: Found): Promise<void> {
    return this.#attempt("workloads", namespace, async () => {
      const workloads = (await withPods(this.#api, found)).filter((workload) => this.#isListed(workload));
      await this.#services(workloads.flatMap((workload) => serviceKeyOf(workload) ?? []));
      for (const workload of workloads) this.view.workloads.set(keyOf(workload), workload);
      for (const pod of found.pods) {
        if (!pod.started || pod.terminating || pod.hostNetwork) continue;
        this.view.addresses.set(pod.address, keyOf({ namespace: pod.namespace, name: pod.deployment ?? "" }));
      }
      if (found.versions) this.view.versions.set(namespace, found.versions);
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
      await this.#services(policies.flatMap((policy) => authServiceKeyOf(policy) ?? []));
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

  async #services(keys: readonly Key[]): Promise<void> {
    for (const service of await getServices(this.#api, keys)) this.view.services.set(keyOf(service), service);
  }
}

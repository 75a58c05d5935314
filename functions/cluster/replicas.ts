import { joinAddress } from "../plan/addresses.ts";
import { formatSelector, type Selector } from "../plan/selector.ts";
import { type KubeApi, pathOf, RESOURCES } from "./api.ts";
import { toPod } from "./objects.ts";

export interface Discovery {
  caddyAdminUrl: readonly string[];
  caddyPodSelector: Selector | undefined;
  caddyNamespace: string | undefined;
  caddyAdminPort: number;
}

/** One Caddy replica. */
export interface Endpoint {
  /** Its Pod's name, or its URL. */
  name: string;
  url: string;
  /** Its Pod is terminating: it gets routes while it drains, and may stop answering at any moment. */
  leaving: boolean;
}

/** Unready Pods count too, since Caddy becomes ready only once we have filled it. */
export async function findReplicas(api: KubeApi, settings: Discovery): Promise<Endpoint[]> {
  const { caddyAdminUrl, caddyPodSelector, caddyNamespace, caddyAdminPort } = settings;
  if (!caddyPodSelector || !caddyNamespace) return caddyAdminUrl.map((url) => ({ name: url, url, leaving: false }));
  const labelSelector = formatSelector(caddyPodSelector);
  const { items } = await api.list(pathOf(RESOURCES.pods, caddyNamespace), toPod, { labelSelector });
  return items
    .filter(({ started }) => started)
    .map(({ name, address, terminating }) => ({
      name,
      url: `http://${joinAddress(address, caddyAdminPort)}`,
      leaving: terminating,
    }));
}

export const noReplicas = ({ caddyPodSelector = [], caddyNamespace }: Discovery): string =>
  `No started Pod in namespace ${caddyNamespace} matches CADDY_POD_SELECTOR ${formatSelector(caddyPodSelector)}`;

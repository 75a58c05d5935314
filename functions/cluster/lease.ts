import { type KubeApi, pathOf, RESOURCES } from "./api.ts";

/** The name of the function, and of the objects that it reads and writes in its own namespace. */
export const NAME = "caddy-router";

/** A function at zero cannot be scraped, so a Lease keeps the time of the last successful full resync. */
export async function lastResync(api: KubeApi, namespace: string): Promise<Date | undefined> {
  const lease = await api.get<{ spec?: { renewTime?: string } }>(pathOf(RESOURCES.leases, namespace, NAME));
  return lease?.spec?.renewTime ? new Date(lease.spec.renewTime) : undefined;
}

/** A replayed ping, sent before the time on record, writes nothing. */
export async function recordResync(api: KubeApi, namespace: string, sentAt: number | undefined): Promise<void> {
  const last = await lastResync(api, namespace);
  if (last && sentAt !== undefined && last.getTime() >= sentAt) return;
  const renewTime = new Date().toISOString().replace("Z", "000Z");
  await api.patch(pathOf(RESOURCES.leases, namespace, NAME), { spec: { renewTime } });
}

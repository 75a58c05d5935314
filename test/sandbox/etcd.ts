import { call } from "./http.ts";

/** etcd's limit on the operations in one transaction. */
const MAX_OPERATIONS = 128;

/** The API server renews these by itself: its identity, and its record of the addresses that it serves on. */
const OWN_KEYS = /^\/registry\/(leases\/kube-system\/apiserver-|masterleases\/|peerserverleases\/)/;

/**
 * Notes what Kubernetes has stored, and returns a function that makes etcd hold exactly that again. Working below the
 * API covers every kind of object, and needs no finalizer to run. The API server learns of it through its watches.
 */
export async function snapshot(etcdUrl: string) {
  // etcd's JSON gateway takes and gives keys and values in base64.
  async function send(method: string, body: object) {
    const { status, text } = await call(`${etcdUrl}/v3/kv/${method}`, { method: "POST", body: JSON.stringify(body) });
    if (status !== 200) throw new Error(`etcd answered ${method} with ${status} ${text}`);
    return JSON.parse(text);
  }
  async function read(options = {}) {
    const { kvs } = await send("range", { key: btoa("/registry/"), range_end: btoa("/registry0"), ...options });
    return new Map<string, { value: string; mod_revision: string }>(
      kvs.filter(({ key }) => !OWN_KEYS.test(atob(key))).map((entry) => [entry.key, entry]),
    );
  }
  const saved = await read();

  return async function restore() {
    const current = await read({ keys_only: true });
    const added = [...current.keys()].filter((key) => !saved.has(key));
    for (let from = 0; from < added.length; from += MAX_OPERATIONS) {
      const success = added.slice(from, from + MAX_OPERATIONS).map((key) => ({ request_delete_range: { key } }));
      await send("txn", { success });
    }
    const changed = [...saved].filter(([key, entry]) => current.get(key)?.mod_revision !== entry.mod_revision);
    for (const [key, entry] of changed) {
      entry.mod_revision = (await send("put", { key, value: entry.value })).header.revision;
    }
    return { wasClean: added.length + changed.length === 0 };
  };
}

// What a tenant can write at most, while each Deployment and policy stays within its own limits.
import { deployment, policy } from "../sandbox/objects.ts";
import { range } from "../sandbox/waiting.ts";

export const GUESTS = range(95).map((index) => `guest-${index}@example.com`);

/** The annotations that each take one limit to its end. The hosts are under example.org, and the paths lead to `target`. */
export const mostOf = (name: string, target = name) => ({
  hosts: range(19)
    .map((index) => `${name}-${index}.example.org`)
    .join(),
  ports: range(19)
    .map((index) => 3_000 + index)
    .join(),
  paths: range(20)
    .map((index) => `/path-${index}=${target}`)
    .join(),
  share: GUESTS.join(),
});

/** A Deployment of `dev` with 20 paths, 2 KB of shares, and 20 hosts that are either custom hosts or ports. */
export function greedy(namespace: string, name: string, further: "hosts" | "ports" = "hosts") {
  const { paths, share, ...most } = mostOf(name);
  return deployment(name, { namespace, annotations: { owner: "dev", paths, share, [further]: most[further] } });
}

/** Nearly the 8 KB that a policy may have, and different for each seed. */
const largestHeaders = (seed: number) => ({
  set: Object.fromEntries(range(8).map((index) => [`X-Filler-${index}`, `${seed}`.padEnd(950, "x")])),
});

export const largestPolicy = (namespace: string, seed: number, target: string) =>
  policy(`large-${seed}`, { targetRefs: [{ name: target }], responseHeaders: largestHeaders(seed) }, namespace);

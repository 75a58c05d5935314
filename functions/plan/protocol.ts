import { annotation, READ } from "./annotations.ts";
import type { Backend } from "./backend.ts";
import type { Deployment } from "./model.ts";
import { type PortRef, parsePort, splitList } from "./names.ts";
import { quote, type Refusal, refuse } from "./reasons.ts";

/** What Caddy speaks to a Pod, if not plain HTTP/1.1. */
export const PROTOCOLS = ["https", "h2c"] as const;
export type Protocol = (typeof PROTOCOLS)[number];

/** Reads `https, 3000=h2c`, by the container port that each entry is about. */
export function protocolsOf(deployment: Deployment, backend: Backend): Map<PortRef, Protocol | undefined> | Refusal {
  const protocols = new Map<PortRef, Protocol | undefined>();
  for (const entry of splitList((annotation(deployment, "protocol") ?? "").replace(/\s*=\s*/g, "="))) {
    const [, portText, name] = /^(?:(.+)=)?(https?|h2c)$/.exec(entry.toLowerCase()) ?? [];
    const ref = portText === undefined ? backend.mainPort : parsePort(portText);
    if (!name || ref === undefined) {
      return refuse(
        "InvalidAnnotation",
        `${quote(entry)} in ${READ.protocol} is not [PORT=] followed by http, https or h2c.`,
      );
    }
    const port = backend.resolve(ref)?.reaches;
    if (port === undefined)
      return refuse("InvalidPort", `No port ${quote(String(ref))} in ${READ.protocol} is declared.`);
    protocols.set(port, name === "http" ? undefined : (name as Protocol));
  }
  return protocols;
}

import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:tls";
import type { V1Deployment, V1Secret } from "@kubernetes/client-node";
import * as v from "valibot";
import { CADDY, CADDY_LABELS } from "../../../eventing/generator/names.ts";
import { pathOf, RESOURCES } from "../../kube/resources.ts";
import { isUnder } from "../../model/names.ts";
import type { Named } from "../../model/objects.ts";
import { formatLabels } from "../../model/selector.ts";
import type { Context } from "../context.ts";
import { fail, notChecked, ok, type Verdict, warn } from "../output.ts";
import type { ReplicaView } from "../snapshot.ts";
import { ownPods } from "./function.ts";
import { CONNECT_TIMEOUT_MS, portOf } from "./port.ts";

const SECRETS = { group: "", version: "v1", plural: "secrets" };

/** Reads the certificates in the stock Caddy's TLS Secrets. Returns none if any of them cannot be read. */
export async function mountedCertificates({ kube, home }: Context): Promise<X509Certificate[]> {
  const read = async (name = ""): Promise<X509Certificate> => {
    const secret = await kube.get<V1Secret>(pathOf(SECRETS, home, name));
    return new X509Certificate(Buffer.from(secret?.data?.["tls.crt"] ?? "", "base64"));
  };
  return kube
    .get<V1Deployment>(pathOf(RESOURCES.deployments, home, CADDY))
    .then((caddy) => (caddy?.spec?.template.spec?.volumes ?? []).filter(({ name }) => name.startsWith("tls")))
    .then((volumes) => Promise.all(volumes.map(({ secret }) => read(secret?.secretName))))
    .catch(() => []);
}

/** Returns "not checked" if Caddy orders this host's certificate on demand, since a handshake would start an order. */
export function orderedOnDemand(
  host: string,
  certificates: readonly X509Certificate[],
  { settings, home }: Context,
): Verdict | undefined {
  const isCovered = certificates.some((certificate) => certificate.checkHost(host, { subject: "never" }));
  const isCustom =
    settings.allowedDomains.some(({ domain }) => isUnder(host, domain)) && !isUnder(host, settings.baseDomain);
  if (!settings.acmeEmail || isCovered || !isCustom) return undefined;
  const logs = `kubectl -n ${home} logs deployment/${CADDY} -c caddy | grep ${host}`;
  return notChecked(`Caddy orders its certificate at the first visit. For a failed order, see ${logs}`);
}

const ORDER_LINE = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ logger: v.literal("tls.obtain"), identifier: v.string(), msg: v.string(), error: v.optional(v.string()) }),
);

/** The cause of this host's last order, if that failed and the user may read the end of Caddy's log. */
export async function failedOrder(host: string, { kube, home }: Context): Promise<Verdict | undefined> {
  const read = ({ name }: Named): Promise<string> =>
    kube.getText(`${pathOf(RESOURCES.pods, home, name)}/log?container=caddy&tailLines=20000`).catch(() => "");
  const pods = await ownPods(kube, home, formatLabels(CADDY_LABELS)).catch(() => []);
  const ends = (await Promise.all(pods.map(read))).flatMap((log) => {
    const lines = log.split("\n").flatMap((line) => {
      const { success, output } = v.safeParse(ORDER_LINE, line);
      return success && output.identifier === host ? output : [];
    });
    return lines.findLast(({ error, msg }) => error || msg.includes("obtained successfully")) ?? [];
  });
  const [first] = ends;
  // The replicas share their certificates, so one success serves all.
  if (!first || ends.some(({ error }) => !error)) return undefined;
  return fail(
    `Caddy could not get a certificate for ${host}, so a visitor's handshake hangs: ${first.error?.replace(/\p{Cc}+/gu, " ").slice(0, 500)}`,
    `See that ${host} resolves to Caddy on port 80 or 443, and visit it again`,
  );
}

export function judgeCertificates(host: string, certificates: readonly X509Certificate[]): Verdict {
  const covering = certificates.filter((certificate) => certificate.checkHost(host, { subject: "never" }));
  const validTo = Math.max(...covering.map((certificate) => Date.parse(certificate.validTo)));
  if (covering.length === 0) {
    return warn(
      `No certificate covers ${host}, so browsers refuse it`,
      "Give Caddy one that does. For the stock Caddy, add its Secret to TLS_SECRET, or set ACME_EMAIL",
    );
  }
  const day = new Date(validTo).toISOString().slice(0, 10);
  return validTo < Date.now()
    ? warn(`The certificate for ${host} expired on ${day}`, "Renew it, and run caddy-router sync --reload")
    : ok(`A certificate covers ${host} until ${new Date(validTo).toISOString().slice(0, 16)}Z`);
}

/** Makes a TLS handshake with Caddy as a visitor would, and checks the name and the expiry but not the issuer. */
export async function checkServedCertificate(host: string, { url, caddyState }: ReplicaView): Promise<Verdict> {
  const [address, port] = [
    new URL(url).hostname.replace(/^\[|\]$/g, ""),
    portOf(caddyState?.proxy.server.listen?.[0] ?? ""),
  ];
  const socket = connect({ host: address, port, servername: host, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    return judgeCertificates(host, [socket.getPeerX509Certificate() ?? []].flat());
  } catch (error) {
    // Caddy ends the handshake with an alert when it has no certificate for the name.
    const isAlert = /_ALERT_/.test(String(Object(error).code));
    return isAlert ? judgeCertificates(host, []) : notChecked(`Caddy's port ${port} cannot be reached from here`);
  } finally {
    socket.destroy();
  }
}

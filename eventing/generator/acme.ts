/** What the stock Caddy needs in order to get certificates for custom hosts from an authority. */
import { block, MOUNTS } from "./caddyfile-parts.ts";
import { askSite, ON_DEMAND_TLS } from "./host-table.ts";
import { CADDY, CADDY_LABELS, type Manifest, manifest, PORTS } from "./names.ts";
import type { Installation } from "./options.ts";

export const ACME_ROOT_FILE = "acme-root.pem";

/**
 * A site that names certificate files answers every name with one of them, and so would order none. They get a site of their
 * own, from which Caddy still finds them by name. It is also the default, for the kubelet's probe.
 */
const SECRETS_HOST = "secrets.caddy-router.invalid";

export function acmeCaddyfile(installation: Installation, certificates: string[], catchAll: string[]) {
  const { acmeCa, acmeCaRoot, settings } = installation;
  // The global option `email` would add a second authority. Without `test_dir`, Caddy retries a failed order at
  // Let's Encrypt's staging service if the authority is Let's Encrypt, and at the authority itself if it is any other.
  const issuer = block("cert_issuer acme", [
    `dir ${acmeCa}`,
    `email ${settings.acmeEmail}`,
    ...(acmeCaRoot ? [`trusted_roots ${MOUNTS.caddyfile}/${ACME_ROOT_FILE}`] : []),
  ]);
  // Any other host that has a route is under ALLOWED_DOMAINS, so a change to those leaves this file as it is.
  const templated = settings.hostTemplate.replace(/^.*\{name(space)?\}/, "").replace("{domain}", settings.baseDomain);
  const endings = [...new Set([`.${settings.baseDomain}`, templated])].map((ending) => ending.replaceAll(".", "[.]"));
  const notCustom = [
    `@templated vars_regexp {query.domain} (?i)(${endings.join("|")})$`,
    ...block("handle @templated", ["respond 404"]),
  ];
  return {
    options: [`default_sni ${SECRETS_HOST}`, ...issuer, ...ON_DEMAND_TLS],
    sites: [
      block(`${SECRETS_HOST}:${PORTS.https}`, [...certificates, "import nothing-here"]),
      block(`:${PORTS.https}`, [...block("tls", ["on_demand"]), ...catchAll]),
      askSite(notCustom),
    ],
  };
}

export const certificatesClaim = ({ namespace, acmeAccessMode, acmeStorageClass }: Installation): Manifest =>
  manifest(
    "v1",
    "PersistentVolumeClaim",
    { name: CADDY, namespace, labels: CADDY_LABELS },
    {
      spec: {
        accessModes: [acmeAccessMode],
        storageClassName: acmeStorageClass,
        resources: { requests: { storage: "1Gi" } },
      },
    },
  );

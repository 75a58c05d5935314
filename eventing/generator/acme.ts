/** What the stock Caddy needs in order to get certificates for custom hosts from an authority. */
import { block, MOUNTS } from "./caddyfile-parts.ts";
import { askSite, ON_DEMAND_TLS } from "./host-table.ts";
import { CADDY, CADDY_LABELS, type Manifest, manifest, PORTS } from "./names.ts";
import type { Installation } from "./options.ts";

export const ACME_ROOT_FILE = "acme-root.pem";

/**
 * A site that names certificate files answers every name with one of them, and would never order one. So the files get
 * a site with this name, where Caddy still finds them. It is also the default SNI, for the kubelet's probe.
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
  // Any other routed host is a custom one. Not listing ALLOWED_DOMAINS keeps a change to it from restarting Caddy.
  const templated = settings.hostTemplate.map(({ template }) =>
    template.replace(/^.*\{name(space)?\}/, "").replace("{domain}", settings.baseDomain),
  );
  const endings = [...new Set([`.${settings.baseDomain}`, ...templated])].map((ending) =>
    ending.replaceAll(".", "[.]"),
  );
  const notCustom = [
    `@templated vars_regexp {query.domain} (?i)(${endings.join("|")})$`,
    ...block("handle @templated", ["respond 404"]),
  ];
  return {
    options: [`default_sni ${SECRETS_HOST}`, ...issuer, ...ON_DEMAND_TLS],
    sites: [
      block(`${SECRETS_HOST}:${PORTS.https}`, [...certificates, "import nothing-here"]),
      block(`:${PORTS.https}`, [...block("tls", ["on_demand"]), ...catchAll]),
      askSite(notCustom, installation.hostTable),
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

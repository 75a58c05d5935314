import type { Deployment } from "./model.ts";

export const ANNOTATION_PREFIX = "gitspace.caddy.";

/** What users write. */
export const READ = {
  port: "gitspace.caddy.default.port",
  enabled: "gitspace.caddy.enabled",
  mode: "gitspace.caddy.mode",
  service: "gitspace.caddy.service",
  ports: "gitspace.caddy.ports",
  hosts: "gitspace.caddy.hosts",
  protocol: "gitspace.caddy.protocol",
  owner: "gitspace.caddy.owner",
  share: "gitspace.caddy.share",
  keepAwake: "gitspace.caddy.keep-awake",
} as const;

/** What we write. */
export const WRITTEN = {
  url: "gitspace.caddy.route.url",
  id: "gitspace.caddy.route.id",
  syncedAt: "gitspace.caddy.route.synced-at",
  reason: "gitspace.caddy.route.reason",
} as const;

/** A blank value, which is what a template leaves behind, counts as absent. */
export const annotation = (deployment: Deployment, name: keyof typeof READ): string | undefined =>
  deployment.annotations[READ[name]]?.trim() || undefined;

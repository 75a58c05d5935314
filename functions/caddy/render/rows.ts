import type { Access } from "../../plan/access.ts";
import { type Key, nameOf, namespaceOf } from "../../plan/model.ts";
import type { Route } from "../../plan/route.ts";
import { namesIn, patternOf } from "./access-patterns.ts";
import { COLUMNS, literal } from "./json.ts";

/** What varies from host to host: a placeholder, and its value for each route. */
export type Column = [placeholder: string, outputOf: (route: Route) => string];

/** The columns that these routes need. The first two are where version 0.1.0 has them. */
export const columnsFor = (
  routes: readonly Route[],
  configIndexOf: (route: Route) => string,
  accessLog: boolean,
): Column[] => [
  [COLUMNS.upstream, ({ upstream }) => upstream],
  [COLUMNS.config, configIndexOf],
  ...(accessLog || routes.some(({ config }) => config.auth?.forward) ? IDENTITY : []),
  ...(routes.some(({ access }) => access) ? [...ACCESS, originsAmong(routes)] : []),
  ...(routes.some(({ wakeToken }) => wakeToken) ? [WAKE_TOKEN] : []),
];

const IDENTITY: Column[] = [
  [COLUMNS.namespace, ({ deployment }) => namespaceOf(deployment)],
  [COLUMNS.name, ({ deployment }) => nameOf(deployment)],
];

const WAKE_TOKEN: Column = [COLUMNS.wakeToken, ({ wakeToken = "" }) => wakeToken];

const patterns = new WeakMap<Access, string>();

function usersPattern(access: Access): string {
  const pattern = patterns.get(access) ?? patternOf([access.owner, ...access.users]);
  patterns.set(access, pattern);
  return pattern;
}

const ACCESS: Column[] = [
  [COLUMNS.owner, ({ access }) => literal(access?.owner ?? "")],
  [COLUMNS.users, ({ access }) => (access ? usersPattern(access) : "")],
  [COLUMNS.groups, ({ access }) => patternOf(access?.groups ?? [])],
  [COLUMNS.audience, ({ access }) => access?.audience ?? ""],
];

/** Only hosts that have a route count, since one that a Deployment claims and loses is a stranger's. */
function originsAmong(routes: readonly Route[]): Column {
  const hosts = new Map<Key, string[]>();
  for (const { deployment, host } of routes) hosts.set(deployment, [...(hosts.get(deployment) ?? []), host]);
  return [
    COLUMNS.origins,
    ({ deployment, access }) => (access && hosts.get(deployment)?.join("|").replaceAll(".", "[.]")) || "",
  ];
}

/** Reads back the access in one row of the map. */
export function accessIn(cell: (placeholder: string) => string): Access | undefined {
  const [owner, ...users] = namesIn(cell(COLUMNS.users));
  const audience = (["named", "signed-in", "public"] as const).find((one) => one === cell(COLUMNS.audience));
  return owner && audience ? { owner, users, groups: namesIn(cell(COLUMNS.groups)), audience } : undefined;
}

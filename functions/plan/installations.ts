/** Which of a cluster's installations may write to an object. Each marks what it selects, and the first manages it. */
import { WRITTEN } from "../model/annotations.ts";
import { compare, type Deployment, type Mark, type Rules } from "../model/objects.ts";
import { templatedHost } from "./claims.ts";

/**
 * What we are to an object. A `manager` writes its status and its replicas. A `second` selects it too, but came later. A
 * `former` manager no longer selects it, and takes back what it wrote.
 */
export type Role = "manager" | "second" | "former" | "none";

export const mayWrite = (role: Role): boolean => role === "manager" || role === "former";

/** Two that claim an object at the same moment both see the two marks, and agree on this one. */
export const managerOf = (marks: readonly Mark[]): string | undefined =>
  marks.flatMap(({ installation, manages }) => (manages ? installation : [])).sort(compare)[0];

/** `adopts`: the object counts as ours if nobody has marked it. */
export function roleFor(marks: readonly Mark[], rules: Rules, selected: boolean, adopts = selected): Role {
  const manager = managerOf(marks);
  const isOurs = manager === undefined ? adopts : manager === rules.routerNamespace;
  if (selected) return isOurs ? "manager" : "second";
  return isOurs ? "former" : "none";
}

/** Earlier releases marked nothing. What they wrote is ours if our settings produce its URL. */
export function roleForDeployment(deployment: Deployment, rules: Rules, selected: boolean): Role {
  const adopts = selected || deployment.annotations[WRITTEN.url] === templatedHost(deployment, "", rules);
  return roleFor(deployment.marks, rules, selected, adopts);
}

export const markOf = (installation: string, marks: readonly Mark[]): Mark | undefined =>
  marks.find((mark) => mark.installation === installation);

/** The other installations that have marked it. */
export const rivalsIn = (marks: readonly Mark[], rules: Rules): string[] =>
  marks.map(({ installation }) => installation).filter((one) => one !== rules.routerNamespace);

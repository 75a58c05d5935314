/** Which of a cluster's installations may write to an object. Each marks what it selects, and the first manages it. */
import { WRITTEN } from "../model/annotations.ts";
import { compare, type Mark, type Rules, type Workload } from "../model/objects.ts";
import { templatedHost } from "./claims.ts";

/**
 * This installation's role for an object. A `manager` writes its status and replicas. A `second` selects it too, but
 * came later. A `former` manager no longer selects it, and removes what it wrote.
 */
export type Role = "manager" | "second" | "former" | "none";

export const mayWrite = (role: Role): boolean => role === "manager" || role === "former";

/** If two installations mark an object at once, both see both marks and agree that the first by name manages it. */
export const managerOf = (marks: readonly Mark[]): string | undefined =>
  marks.flatMap(({ installation, manages }) => (manages ? installation : [])).sort(compare)[0];

/** With `adopts`, an object that no installation manages counts as ours. */
export function roleFor(marks: readonly Mark[], rules: Rules, selected: boolean, adopts = selected): Role {
  const manager = managerOf(marks);
  const isOurs = manager === undefined ? adopts : manager === rules.routerNamespace;
  if (selected) return isOurs ? "manager" : "second";
  return isOurs ? "former" : "none";
}

/** A workload without a manager is ours if we select it, or if our settings produce the URL in its annotation. */
export function roleForWorkload(workload: Workload, rules: Rules, selected: boolean): Role {
  const adopts = selected || workload.annotations[WRITTEN.url] === templatedHost(workload, "", rules);
  return roleFor(workload.marks, rules, selected, adopts);
}

export const markOf = (installation: string, marks: readonly Mark[]): Mark | undefined =>
  marks.find((mark) => mark.installation === installation);

/** The other installations that have marked the object. */
export const rivalsIn = (marks: readonly Mark[], rules: Rules): string[] =>
  marks.map(({ installation }) => installation).filter((one) => one !== rules.routerNamespace);

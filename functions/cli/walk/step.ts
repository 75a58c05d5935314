import type { Deployment } from "../../plan/model.ts";
import type { CheckResult } from "../output.ts";

/** One step on a visitor's way to a Pod. */
export interface Step {
  step: "selected" | "pod" | "port" | "policy" | "auth-service" | "caddy" | "certificate" | "connection";
  result: CheckResult;
  detail: string;
  /** The command to run, or what to change. */
  fix?: string;
}

export type Outcome = Omit<Step, "step">;

export const ok = (detail: string): Outcome => ({ result: "ok", detail });
export const warn = (detail: string, fix: string): Outcome => ({ result: "warn", detail, fix });
export const fail = (detail: string, fix: string): Outcome => ({ result: "fail", detail, fix });
export const notChecked = (detail: string): Outcome => ({ result: "not-checked", detail });

export const annotateCommand = ({ namespace, name }: Deployment, key: string, value: string | number): string =>
  `kubectl -n ${namespace} annotate deployment/${name} ${key}=${value} --overwrite`;

/**
 * An installation marks an object with a condition whose type holds its name. Unlike an annotation, a tenant cannot write
 * that, and neither `kubectl rollout undo` nor a copy of the object brings it back.
 */
import type { Mark } from "../plan/model.ts";

const SUFFIX = ".gitspace.caddy/Managed";

export const markType = (installation: string): string => installation + SUFFIX;

export const marksIn = (conditions: ReadonlyArray<{ type: string; status: string }> = []): Mark[] =>
  conditions
    .filter(({ type }) => type.endsWith(SUFFIX))
    .map(({ type, status }) => ({ installation: type.slice(0, -SUFFIX.length), manages: status === "True" }));

const STATES = {
  manager: { status: "True", reason: "Selected", message: "This installation of caddy-router writes the status." },
  second: {
    status: "False",
    reason: "SelectedTwice",
    message: "Another installation of caddy-router selected it first. It stays awake while both do.",
  },
};

export const conditionFor = ({ installation, manages }: Mark): { type: string } & typeof STATES.manager => ({
  type: markType(installation),
  ...STATES[manages ? "manager" : "second"],
});

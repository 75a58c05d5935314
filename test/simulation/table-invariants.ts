// What must hold between a proxy and its host table. Each check returns what is wrong, or nothing.
import type { CaddyState } from "./caddy-state.ts";

export const rowsWithoutHandlers = ({ usesTable, tableRows, configIds }: CaddyState) =>
  usesTable ? tableRows.filter(({ configId }) => !configIds.has(configId)) : [];

/** Such a request has met none of its guards, so anything but a refusal counts as serving it. */
export function unknownIdServed(state: CaddyState) {
  const row = rowsWithoutHandlers(state).find(({ host }) => state.answerTo(host).status !== 503);
  return row && `an unknown config id was served unguarded: ${row.host}`;
}

export function missingId(state: CaddyState) {
  const [row] = rowsWithoutHandlers(state);
  return row && `the table uses a config id that the proxy lacks: ${row.host}`;
}

export function needlessReload(before: CaddyState, after: CaddyState) {
  if (!before.usesTable || after.proxy === before.proxy) return undefined;
  const gainsId = after.usesTable && [...after.configIds].some((id) => !before.configIds.has(id));
  return gainsId || after.streamCloseDelay !== before.streamCloseDelay
    ? undefined
    : "the proxy was reloaded needlessly";
}

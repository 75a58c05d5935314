// Other Caddys that serve the same hosts as the stock one, to compare it with. None follows later changes.
import { join } from "node:path";
import { start } from "../sandbox/processes.ts";
import { CLI, type Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { PATIENT } from "./steps.ts";

const SERVER = "/config/apps/http/servers/srv0";

export const emptyCaddy = (sandbox: Sandbox) => sandbox.ownCaddy((port) => `:${port} {\nrespond 404\n}`);

/** An operator's own Caddy, with the inline map. */
export async function inlineTwin(sandbox: Sandbox) {
  const caddy = await emptyCaddy(sandbox);
  const { loads } = caddy;
  const args = [CLI, "sync", "--caddy-admin-url", caddy.adminUrl, "--caddy-server-name", "srv0"];
  const sync = start(process.execPath, args, { env: { KUBECONFIG: sandbox.plane.kubeconfig } });
  await until(() => caddy.loads > loads || !sync.running(), PATIENT);
  // Caddy answers this only once it has loaded the route. `sync` would go on to write status, perhaps for minutes.
  const { status } = await caddy.admin("GET", "/id/caddy-router");
  await sync.stop();
  if (status !== 200) throw new Error(`sync wrote no route:\n${sync.lines.join("\n")}`);
  return caddy;
}

/** A copy of the stock proxy's route, which looks its hosts up in a copy of the table. */
export async function tableTwin(sandbox: Sandbox) {
  const [proxy, table] = [await emptyCaddy(sandbox), await emptyCaddy(sandbox)];
  const address = `unix/${join(table.folder, "table.sock")}`;
  const { json: server } = await sandbox.caddy.table.admin("GET", "/config/apps/http/servers/table");
  await table.admin("PATCH", SERVER, { ...server, listen: [address] });

  const { json: route } = await sandbox.caddy.admin("GET", "/id/caddy-router");
  const toCopy = (key: string, value) => (key === "dial" && value.startsWith("unix/") ? address : value);
  await proxy.admin("PATCH", `${SERVER}/routes`, [JSON.parse(JSON.stringify(route), toCopy)]);
  return { url: proxy.url, stop: () => Promise.all([proxy.stop(), table.stop()]) };
}

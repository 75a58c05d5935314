import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { call } from "../sandbox/http.ts";
import { start, temporaryFolder } from "../sandbox/processes.ts";
import { PEBBLE, releaseOf } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { until } from "../sandbox/waiting.ts";
import { certificateFor } from "./certificates.ts";

/** Let's Encrypt's ACME server for tests, on loopback. It validates for real, and asks a DNS server of its own. */
export async function startPebble(sandbox: Sandbox, validSeconds: number) {
  const address = async () => `127.0.0.1:${await sandbox.block.freePort()}`;
  const [listenAddress, managementListenAddress, dns, dnsAdmin] = [
    await address(),
    await address(),
    await address(),
    await address(),
  ];
  const { files, cert } = await certificateFor("127.0.0.1");
  const pebble = {
    ...{ listenAddress, managementListenAddress, certificate: files.cert, privateKey: files.key },
    ...{ httpPort: 8080, tlsPort: 8443, retryAfter: { authz: 1, order: 1 } },
    profiles: { default: { description: "For tests", validityPeriod: validSeconds } },
  };
  const config = join(temporaryFolder(), "pebble.json");
  writeFileSync(config, JSON.stringify({ pebble }));

  const program = releaseOf("pebble", PEBBLE);
  const off = ["-http01=", "-https01=", "-tlsalpn01=", "-doh=", "-defaultIPv4=", "-defaultIPv6="];
  sandbox.own(start(`${program}-challtestsrv`, [`-dnsserver=${dns}`, `-management=${dnsAdmin}`, ...off]));
  const env = { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0" };
  const { lines } = sandbox.own(start(program, ["-config", config, "-dnsserver", dns], { env }));
  const { text: root } = await until(() => call(`https://${managementListenAddress}/roots/0`, { ca: cert }));
  return {
    flags: ["--acme-ca", `https://${listenAddress}/dir`, "--acme-ca-root", files.cert],
    /** What its certificates lead up to. */
    root,
    orders: () => lines.filter((line) => line.includes("Added order")).length,
    addRecord: (host: string, address: string) =>
      until(() =>
        call(`http://${dnsAdmin}/add-a`, { method: "POST", body: JSON.stringify({ host, addresses: [address] }) }),
      ),
  };
}

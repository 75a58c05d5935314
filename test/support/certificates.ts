import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import { mustRun, temporaryFolder } from "../sandbox/processes.ts";
import { HOME, type Sandbox } from "../sandbox/sandbox.ts";

/** A self-signed certificate for one name, as files and as text. */
export async function certificateFor(name: string) {
  const folder = temporaryFolder();
  const files = { cert: join(folder, "tls.crt"), key: join(folder, "tls.key") };
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", files.key];
  await mustRun("openssl", [
    "req",
    "-x509",
    ...key,
    "-out",
    files.cert,
    "-subj",
    `/CN=${name}`,
    "-addext",
    `subjectAltName=${isIP(name) ? "IP" : "DNS"}:${name}`,
  ]);
  return { files, cert: readFileSync(files.cert, "utf8"), key: readFileSync(files.key, "utf8") };
}

/** Creates or renews a TLS Secret. Resolves to the options of a request that trusts only its certificate. */
export async function issueSecret(sandbox: Sandbox, secret: string, name: string) {
  const { cert, key } = await certificateFor(name);
  const metadata = { namespace: HOME, name: secret };
  const object = {
    apiVersion: "v1",
    kind: "Secret",
    type: "kubernetes.io/tls",
    metadata,
    stringData: { "tls.crt": cert, "tls.key": key },
  };
  await sandbox.namespace(HOME);
  await sandbox.kubectl(["apply", "--server-side", "-f", "-"], JSON.stringify(object));
  return { ca: cert };
}

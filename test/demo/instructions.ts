// What the sandbox tells its user to type.
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { program } from "../sandbox/programs.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { USERS } from "../sandbox/sign-in-recipe.ts";

const SAMPLE = "eventing/samples/deployment-added.json";

const HAS_URL = "--for=jsonpath='{.metadata.annotations.gitspace\\.caddy\\.route\\.url}' --timeout=2m";

const exportLine = ({ plane }: Sandbox) =>
  `export KUBECONFIG=${plane.kubeconfig} PATH="${dirname(program("kubectl"))}:$PATH"`;

export function plainInstructions(sandbox: Sandbox, manual: boolean) {
  const { activator, caddy } = sandbox;
  const events = manual
    ? "The relay and the ping are off and the function stops after each event, so only your own events change routes."
    : "Events flow by themselves.";
  return `The sandbox is up. ${events}
In another terminal, in this folder:

  ${exportLine(sandbox)}
  kubectl apply -f eventing/samples/vscode.yaml
  kubectl rollout status deployment/vscode

  # Send an event, with either of these:
  func invoke --target ${activator.url} --content-type application/cloudevents+json --file ${SAMPLE}
  curl -sS ${activator.url} -H 'Content-Type: application/cloudevents+json' -d @${SAMPLE}

  curl -sS ${caddy.url} -H 'Host: vscode.example.com'
  node dist/main.js status vscode`;
}

export function privateInstructions(sandbox: Sandbox) {
  const { folder, caddy } = sandbox;
  const [file, jar, address] = [join(folder, "env.sh"), join(folder, "cookies"), new URL(caddy.url).host];
  writeFileSync(
    file,
    `${exportLine(sandbox)}
visit() { curl -sSkL --noproxy '*' --connect-to :443:${address} -b ${jar} -c ${jar} "$@"; }
sign_out() { visit -o /dev/null https://login.example.com/oauth2/sign_out; }
sign_in() {
  rm -f ${jar}
  form=$(visit -o /dev/null -w '%{url_effective}' 'https://login.example.com/oauth2/start?rd=/')
  visit -o /dev/null --data-urlencode "email=$1" --data-urlencode "password=$2" "$form"
  grep -q '_oauth2_proxy[[:space:]]' ${jar} || { echo "That email or password is wrong." >&2; return 1; }
}
`,
  );
  const { owner, stranger, teammate } = USERS;
  const check = "visit -o /dev/null -w '%{http_code}\\n' https://vscode.example.com";
  const checkSite = check.replace("vscode", "site");
  return `The sandbox is up, with an identity provider, and a ping every 5 seconds.
In another terminal, in this folder:

  source ${file}   # sets KUBECONFIG, and defines visit, sign_in and sign_out, which are curl -L with a cookie jar
  kubectl apply -f eventing/samples/sign-in/
  kubectl -n platform wait deployment/login ${HAS_URL}
  kubectl wait deployment/vscode ${HAS_URL}

  sign_in ${stranger.email} ${stranger.password} && ${check}   # 403
  sign_in ${owner.email} ${owner.password} && ${check}   # 200
  visit -H 'Accept: application/json' https://workspaces.example.com   # the home page

  kubectl apply -f eventing/samples/sleep.yaml
  kubectl patch routepolicy sleep --type merge -p '{"spec": {"sleep": {"after": "15s"}}}'
  kubectl wait deployment/vscode --for=jsonpath='{.spec.replicas}'=0 --timeout=2m
  node dist/main.js status vscode
  ${check}   # wakes it: 200

A preview of a site, an API and a database, which sleeps as one. It needs the lines above up to the first sign_in, and belongs
to the group team-a, whose only member is ${teammate.email}:

  kubectl -n platform patch routepolicy owners --type merge -p '{"spec": {"auth": {"forward": {"ownership": {"allowPublic": true}}}}}'
  kubectl apply -f eventing/samples/preview.yaml -f eventing/samples/preview-sleep.yaml
  kubectl -n preview patch routepolicy sleep --type merge -p '{"spec": {"sleep": {"after": "15s"}}}'
  kubectl -n preview wait deployment/site deployment/api statefulset/db --for=jsonpath='{.spec.replicas}'=0 --timeout=2m
  sign_in ${stranger.email} ${stranger.password} && ${checkSite}   # 403
  sign_in ${teammate.email} ${teammate.password} && visit https://site.example.com/api   # wakes all three
  visit -H 'Accept: application/json' https://workspaces.example.com
  sign_out && ${checkSite}   # 401

Or open the home page in a browser. Sign in as ${owner.email} with the password ${owner.password} for the code-server, or as
${teammate.email} with the password ${teammate.password} for the preview:

  chromium --user-data-dir=${join(folder, "browser")} --ignore-certificate-errors \\
    --host-resolver-rules='MAP *.example.com ${address}' https://workspaces.example.com`;
}

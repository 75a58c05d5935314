import { generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import Provider from "oidc-provider";
import { bodyOf, shut } from "./http.ts";
import { listen } from "./network.ts";

export interface User {
  email: string;
  password: string;
  groups: string[];
  /** In place of the usual ones. */
  claims?: object;
}

const FORM = `<!doctype html><title>Sign in</title>
<form method="post">
  <label>Email <input name="email"></label>
  <label>Password <input name="password" type="password"></label>
  <button>Sign in</button>
</form>`;

const secret = () => randomBytes(16).toString("hex");

export type IdentityProvider = Awaited<ReturnType<typeof startIdentityProvider>>;

/** A real OpenID Connect provider on loopback, with one client. It reads `users` anew for each token that it issues. */
export async function startIdentityProvider(port: number, redirectUrl: string, users: User[]) {
  const issuer = `http://127.0.0.1:${port}`;
  const client = { client_id: "workspaces", client_secret: secret() };
  const find = (email: string) => users.find((user) => user.email === email);
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

  const provider = new Provider(issuer, {
    clients: [{ ...client, redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] }],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: [secret()] },
    claims: { email: ["email", "email_verified"], groups: ["groups"], profile: ["oid"] },
    findAccount: (_context, email: string) =>
      find(email) && {
        accountId: email,
        claims: () => ({ sub: email, email, email_verified: true, groups: find(email).groups, ...find(email).claims }),
      },
    ttl: {
      AccessToken: 3_600,
      IdToken: 3_600,
      Interaction: 3_600,
      Grant: 86_400,
      RefreshToken: 86_400,
      Session: 86_400,
    },
    // The library's own pages load a font from the internet.
    features: {
      devInteractions: { enabled: false },
      rpInitiatedLogout: {
        logoutSource(context, form) {
          context.body = `<!doctype html>${form}<button form="op.logoutForm" name="logout" value="yes">Sign out</button>`;
        },
        postLogoutSuccessSource(context) {
          context.body = "<!doctype html><h1>Signed out</h1>";
        },
      },
    },
    renderError(context, { error, error_description }) {
      context.body = { error, error_description };
    },
  });

  /** Whose refresh tokens it has issued, and whose it has taken in exchange for new tokens. */
  const refreshTokens = { issued: [] as string[], used: [] as string[] };
  provider.on("grant.success", ({ oidc, body }) => {
    const { accountId } = oidc.account;
    if (oidc.params.grant_type === "refresh_token") refreshTokens.used.push(accountId);
    else if (body.refresh_token) refreshTokens.issued.push(accountId);
  });

  async function interact(request: IncomingMessage, response: ServerResponse) {
    const { params } = await provider.interactionDetails(request, response);
    const form = new URLSearchParams(String(await bodyOf(request)));
    const user = find(form.get("email"));
    if (!user || user.password !== form.get("password")) {
      response.writeHead(request.method === "POST" ? 401 : 200, { "content-type": "text/html" }).end(FORM);
      return;
    }
    const grant = new provider.Grant({ accountId: user.email, clientId: client.client_id });
    grant.addOIDCScope(params.scope);
    const result = { login: { accountId: user.email }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  }

  const answer = provider.callback();
  const server = createServer((request, response) => {
    if (!request.url.startsWith("/interaction/")) return answer(request, response);
    interact(request, response).catch((error) => response.writeHead(400).end(`${error.message}\n`));
  });
  await listen(server, "127.0.0.1", port);
  return {
    issuer,
    clientId: client.client_id,
    clientSecret: client.client_secret,
    refreshTokens,
    /** An ID token such as a CI system gives its jobs. */
    tokenFor(sub: string, aud: string) {
      const claims = { iss: issuer, sub, aud, exp: Math.floor(Date.now() / 1000) + 3_600 };
      const signed = [{ alg: "RS256" }, claims]
        .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
        .join(".");
      return `${signed}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
    },
    stop: () => shut(server),
  };
}

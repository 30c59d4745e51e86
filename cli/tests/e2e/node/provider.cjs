// Runs the package `oidc-provider` over TLS, with its default rules: provider.cjs ISSUER REDIRECT_URI SECRET.
// It reads cert.pem, key.pem and, at each request, people.json. Its pages are ours, since its own load a font.

const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createServer } = require("node:https");
const { text } = require("node:stream/consumers");
const { pathToFileURL } = require("node:url");

const [issuer, redirectUri, secret] = process.argv.slice(2);
const LOGIN_PAGE = `<!doctype html><title>Provider</title><link rel="icon" href="data:,">
  <form method="post"><label>Subject <input name="subject"></label>
  <button>Continue</button><button name="cancel" value="true">Cancel</button></form>`;

async function interact(provider, request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") return response.setHeader("content-type", "text/html").end(LOGIN_PAGE);
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("subject");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const consent = { grantId: await grant.save() };
  return provider.interactionFinished(request, response, { login: { accountId }, consent });
}

async function main() {
  const { default: Provider } = await import(pathToFileURL(require.resolve("oidc-provider")));
  // A new key at each start.
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    clients: [{ client_id: "spillway", client_secret: secret, redirect_uris: [redirectUri] }],
    jwks: { keys: [key] },
    cookies: { keys: [randomUUID()] },
    claims: { profile: ["preferred_username", "email"], roles: ["realm_access"] },
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    renderError: (context, error) => void (context.body = error),
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, ...JSON.parse(readFileSync("people.json", "utf8"))[sub] }),
    }),
  });
  const { hostname, port } = new URL(issuer);
  const serve = provider.callback();
  createServer({ cert: readFileSync("cert.pem"), key: readFileSync("key.pem") }, (request, response) =>
    request.url.startsWith("/interaction/") ? interact(provider, request, response) : serve(request, response),
  ).listen(Number(port), hostname, () => console.error("listening"));
}

main();

// An OpenID Connect provider on loopback, with one client. Its own pages take any login as the subject.
// Usage: node identity_provider.mjs PORT CLIENT_ID CLIENT_SECRET REDIRECT_URI
import Provider from "oidc-provider";

const [port, clientId, clientSecret, redirectUri] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: clientId, client_secret: clientSecret, redirect_uris: [redirectUri] }],
  pkce: { required: () => true },
  cookies: { keys: ["for tests only"] },
});
provider.listen(Number(port), "127.0.0.1");

// oidc-provider at its cheapest: one client with a plain secret, and ES256 JWTs, which it need not store.
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const { PORT, SECRET } = process.env;
const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ format: "jwk" });
const api = { scope: "read", audience: "api", accessTokenFormat: "jwt", jwt: { sign: { alg: "ES256" } } };

new Provider(`http://127.0.0.1:${PORT}`, {
  jwks: { keys: [key] },
  clients: [{
    client_id: "app", client_secret: SECRET, token_endpoint_auth_method: "client_secret_post", scope: "read",
    grant_types: ["client_credentials"], redirect_uris: [], response_types: [],
    id_token_signed_response_alg: "ES256",
  }],
  scopes: ["read"],
  ttl: { ClientCredentials: 3600 },
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    resourceIndicators: {
      enabled: true, defaultResource: () => "https://api.example", getResourceServerInfo: () => api,
    },
  },
}).listen(PORT, "127.0.0.1");

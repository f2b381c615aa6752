// oidc-provider with a client for each way to prove an identity. Tokens are opaque unless `resource` is sent.
import { createLocalJWKSet, jwtVerify } from "jose";
import Provider, { errors } from "oidc-provider";

const { ISSUER, KEYS, SECRET } = process.env;
const jwks = JSON.parse(KEYS);
const scope = "read write";
const resourceServer = (audience) => ({ scope, audience, accessTokenFormat: "jwt" });

// It lacks these two grants, and lets one add them. The first parameter of each holds the identity.
const added = {
  "urn:ietf:params:oauth:grant-type:token-exchange": ["subject_token", "subject_token_type"],
  "urn:ietf:params:oauth:grant-type:jwt-bearer": ["assertion"],
};

const client = (client_id, token_endpoint_auth_method, more) => ({
  client_id, token_endpoint_auth_method, scope,
  grant_types: ["client_credentials"], redirect_uris: [], response_types: [], ...more,
});

const provider = new Provider(ISSUER, {
  clients: [
    client("by-assertion", "private_key_jwt", { jwks }),
    client("by-secret: a+b", "client_secret_basic", { client_secret: SECRET }),
    client("public", "none", { grant_types: Object.keys(added) }),
  ],
  scopes: scope.split(" "),
  ttl: { ClientCredentials: 600 },
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: { enabled: true, getResourceServerInfo: (_, resource) => resourceServer(resource) },
  },
});

for (const [type, parameters] of Object.entries(added)) {
  provider.registerGrantType(type, async (ctx) => {
    const { params, client } = ctx.oidc;
    await jwtVerify(params[parameters[0]], createLocalJWKSet(jwks), { audience: ISSUER }).catch((error) => {
      throw new errors.InvalidGrant(error.message);
    });
    const token = new provider.ClientCredentials({ client, scope: params.scope });
    if (params.resource)
      token.resourceServer = new provider.ResourceServer(params.resource, resourceServer(params.resource));
    const access_token = await token.save();
    ctx.body = { access_token, token_type: token.tokenType, expires_in: token.expiration, scope: token.scope };
  }, [...parameters, "scope", "resource"]);
}

provider.listen(new URL(ISSUER).port, "127.0.0.1", () => console.log("listening"));

# A pod needs issuer.url. To sign by itself instead, it needs one signer, and metadata.url or token.audiences.
# An empty value leaves the proxy's own default, which `token-issuer-proxy --help` shows.
# `enabled` is for a parent chart's `condition`. It has no default, which would overrule the parent's `tags`.

# Where a sidecar with no key gets its tokens, by showing the pod's service-account token.
issuer:
  # The other chart's Service, such as https://token-issuer-secure.auth.svc:8443. With `ca`, a Service's port defaults to that.
  url: ""
  # The audience of the pod's token, which must be the issuer's callers.kubernetes.audience.
  # Empty means token-issuer, which is the default there too.
  audience: ""
  # The issuer's /ca.pem, as text. It verifies the issuer and the guards behind forwards. It travels in an annotation,
  # so the pod must include token-issuer-sidecar.annotations.
  ca: ""
  # Or a Secret with that text in ca.crt. With neither, the public CAs verify the issuer.
  caSecretName: ""
  # Allow plain http to an issuer outside the pod. Whoever can read that traffic can use the tokens.
  allowHttp: false
  # Instead of url: the token endpoint of any OAuth server. Its audience has no default.
  tokenUrl: ""
  # token-exchange, client-credentials or jwt-bearer.
  grant: ""
  # If the server wants them: the client's id, and a Secret with the entry client-secret.
  # With client-credentials, the secret is shown instead of the pod's token.
  clientId: ""
  clientSecretName: ""
  # How that secret is sent: basic, in the Authorization header, or post, in the form. Empty means basic.
  clientAuth: ""
  # More parameters of the request, such as {resource: "https://api.example"}.
  params: {}

# Files in /run/token-issuer that always hold a valid token, such as [{name: token}]. An entry may also have
# format (raw, header or json), mode (in quotes; "0644" unless set), scopes and audiences.
tokenFiles: []

# Decide each request to the application by the policy of a service. It needs issuer.url.
guard:
  # The service, as NAMESPACE/NAME, from the other chart's callers.services.
  service: ""
  # The guard takes this port on the pod's addresses. The application must listen there on loopback only.
  port: 0
  # Replaces the Host header, for an application that accepts only localhost.
  host: ""
  # first logs each token's first admission, and all logs every request. Empty means first.
  log: ""

# Ports on 127.0.0.1 that add a token to each request, such as
# [{port: 9001, service: finance/reports, url: "https://reports.finance.svc:8080"}]. Plain http needs allowHttp: true in the entry.
# For any other API, an entry has scopes, audiences or caFile in place of service. It may also have allowBrowsers.
forwards: []

# Serve tokens to every container of the pod, on 127.0.0.1 at this port. Unless set, it is on without a guard or forwards.
# serveTokens: true
port: 8180
# Probes, /statusz and /metrics are served on every address of the pod at this port.
probePort: 8181
# Start the application only once tokens can be issued and every file exists. Unless set, it is on with tokenFiles.
# holdApplication: true
# Take the pod out of its Services whenever tokens cannot be issued. A guard does so anyway while it cannot decide.
gateReadiness: false

image:
  # What scripts/image builds. Push it to your registry and name it here.
  repository: localhost/token-issuer-proxy
  # Empty means the chart's appVersion, or no tag if there is a digest.
  tag: ""
  # Such as sha256:... It decides what is pulled, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent

metadata:
  # The list of services, such as http://api-keys:8080/v1/services. It may come up after the proxy.
  url: ""
  # The name or id of the service that tokens are for.
  select: ""

# Without an issuer, set exactly one.
signer:
  key:
    # A Secret of PEM private keys. The first signs and all are published.
    secretName: ""
    # The entry of that Secret.
    secretKey: keys.pem
  transit:
    # The name of a key in Vault's Transit engine, and where that engine is mounted.
    key: ""
    mount: ""
    # How long a new version of the key is published before it signs, such as 1h. Empty means 30m.
    publishAhead: ""
  plugin:
    # The sign path of Vault's JWT secrets plugin, such as services/nvcf-api/jwt/sign.
    signPath: ""
    # The plugin's role.
    role: ""

# For a signer in Vault or OpenBao.
vault:
  # Such as https://vault.vault.svc:8200.
  address: ""
  # A Secret whose ca.crt verifies Vault's certificate. Empty means the public CAs.
  caSecretName: ""
  # The Vault namespace, where there are any.
  namespace: ""
  # The audience of the service-account token shown to Vault. Empty means the API server's.
  audience: ""
  login:
    # Log in with the pod's service-account token and this role. Needs no agent.
    role: ""
    # Where the Kubernetes or JWT auth method is mounted, such as jwt.
    mount: ""
  agent:
    # Or have the Vault Agent injector supply the Vault token, logging in with this role.
    role: ""
    # Where the agent logs in.
    authPath: auth/kubernetes

# What a token says. The plugin signer decides all of this in Vault instead.
# An issuer is asked for the audiences and scopes, if they are set, and decides the rest.
token:
  # The `iss` claim: the URL at which verifiers reach the proxy. Empty means its loopback URL.
  issuer: ""
  # The `aud` claim, instead of metadata.url, where there is no list of services. The first is the service's id.
  audiences: []
  # jwt, or rfc9068 for the type at+jwt and a client_id claim.
  profile: ""
  # The subject, scopes and lifetime (such as 15m) of an anonymous caller's token.
  subject: ""
  scopes: []
  ttl: ""

# debug, info, warn or error.
logLevel: ""
# Tokens a second for each caller, in each pod. 0 is no limit.
rateLimit: 100
# Open connections for each listener.
maxConnections: 1024
# More HTTP statuses of a dependency to wait out, such as [404] for a gateway that is still starting.
retryStatuses: []
# Issue nothing until each of these has answered once, such as [http://api:8080/health, tcp://db:5432].
waitFor: []
# Any other setting, as entries of the container's `env`.
extraEnv: []
# Volumes for the pod, and where the proxy's container mounts them.
extraVolumes: []
extraVolumeMounts: []

# From docs/performance.md.
resources:
  requests: {cpu: 10m, memory: 16Mi}
  limits: {memory: 64Mi}

# Meets the Pod Security level "restricted". The UID is the image's, 1000, unless the pod or OpenShift sets one.
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

# The timing of the probes. The readiness period is part of the budget in docs/kubernetes.md.
livenessProbe: {periodSeconds: 10, timeoutSeconds: 3, failureThreshold: 3}
readinessProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 3}

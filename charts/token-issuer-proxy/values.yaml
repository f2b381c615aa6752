# An install needs only the image. It then manages its own keys, trusts this cluster, and admits only `helm test`.
# With a signer, it also needs metadata.url or token.audiences, and an answer under `callers`.
# An empty value leaves the proxy's own default, which `token-issuer-proxy --help` shows.
# `enabled` is for a parent chart's `condition`. It has no default, which would overrule the parent's `tags`.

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

# The keys that the pods make and rotate, in the Secret NAME-keys, unless a signer is named below.
managedKeys:
  # How long each key signs. No token may live longer. Empty means 168h.
  rotation: ""
  # ES256 or RS256, for new keys. Empty means ES256.
  algorithm: ""
  import:
    # To move from signer.key: the Secret whose keys fill an empty store. Clear it in a later upgrade.
    secretName: ""
    # The entry of that Secret. Empty means signer.key.secretKey.
    secretKey: ""

# Instead of managed keys, set one of these.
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
token:
  # The `iss` claim: the URL at which verifiers reach the proxy. Empty means the Service's.
  issuer: ""
  # The `aud` claim, instead of metadata.url, where there is no list of services. The first is the service's id.
  # With managed keys and neither of the two, it is the release's name.
  audiences: []
  # jwt, or rfc9068 for the type at+jwt and a client_id claim.
  profile: ""
  # The subject, scopes and lifetime (such as 15m) of an anonymous caller's token. A rule with no ttl gets this one.
  subject: ""
  scopes: []
  ttl: ""

# Keep all of these in one values file: a list in a later upgrade replaces the whole list, even with --reuse-values.
callers:
  # Give a token to anyone who can reach the Service.
  allowAnonymous: false
  kubernetes:
    # Accept the service-account tokens of this cluster. Unless set, it is on with managed keys and no other issuers,
    # except where there are no rules and allowAnonymous or client certificates admit the callers.
    # enabled: true
    # The audience that callers must ask for in their projected token.
    audience: token-issuer
    # The `iss` of those tokens. Empty means in-cluster, which reads it from the pod's own token.
    issuer: ""
    # Goes before the caller's subject. Only one issuer may have none.
    subjectPrefix: ""
    # Whom a service's `subjects` and `guards` may match, as conditions on claims. Empty means every service account.
    forServices: {}
  # Other issuers, and the rules, as in the trust file. While this cluster is the only issuer, a rule may leave it out.
  # In a rule, `serviceAccount: NAMESPACE/NAME` or NAMESPACE/* stands for this cluster and that `sub`.
  # A rule that names this cluster in `issuer` needs kubernetes.enabled: true.
  issuers: []
  rules: []
  # Callers who get nothing, as in the trust file. An entry that names no issuer applies to all.
  deny: []
  # What a token needs to reach each service, as in the trust file. A gateway asks at /auth/NAME. Not with the plugin.
  gates: []
  # Who may send which requests to each guarded service, as in the trust file. Not with the plugin.
  # Without `guards`, the service accounts of the service's namespace may guard it.
  services: []
  # Tokens of ours that gates and guards refuse, and that are no longer issued, as in the trust file. Not with the plugin.
  revoked: []
  # Decisions that must hold, or the upgrade fails. While this cluster is the only issuer, claims may leave out iss.
  tests: []
  # A note for readers of the trust file.
  description: ""

# Let each team protect its services with an AccessPolicy and a pod annotation. This installs that resource, a webhook
# that injects sidecars, and cluster-wide roles, so only one release in a cluster can have it. It needs Kubernetes 1.29.
# It is off unless `enabled` is true. To turn it off again, write false: an upgrade that only leaves it out is refused.
accessPolicies: {}
  # enabled: true

# With accessPolicies, or with managed keys and neither of these, the Service NAME-secure serves https on port 8443,
# by a CA in the Secret NAME-ca.
tls:
  # Serve https from a Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it.
  secretName: ""
  # Admit only callers with a certificate from the ca.crt of this Secret. With no rules, the certificate alone gets a
  # token, and token.scopes or signer.plugin.role must say which.
  clientCASecretName: ""

# debug, info, warn or error.
logLevel: ""
# Tokens a second for each caller, in each pod. 0 is no limit.
rateLimit: 100
# Open connections for each listener. Each guard keeps one, so with accessPolicies the pods get 4096 and a memory limit
# of 192Mi, unless you change this or resources.limits.memory. Then both are used as they stand.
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

replicaCount: 2
# How long a stopping pod keeps serving, so that every node and gateway has dropped it first.
shutdownDelaySeconds: 5
# After this long without a ready pod, Kubernetes calls the rollout failed. It restarts nothing.
progressDeadlineSeconds: 900

# Replace the app.kubernetes.io/name label, and the name of every resource.
nameOverride: ""
fullnameOverride: ""
# The namespace of the resources. Empty means the release's.
namespaceOverride: ""
# Labels for every resource and pod. They never enter a selector, so they can change.
commonLabels: {}

service:
  # NodePort and LoadBalancer publish port 8080 alone.
  type: ClusterIP
  # SingleStack, PreferDualStack or RequireDualStack. Empty leaves it to the cluster.
  ipFamilyPolicy: ""
  annotations: {}

serviceAccount:
  # With false, the pod runs as an account that exists.
  create: true
  # Empty means the name of the other resources, or "default" with create: false.
  name: ""
  annotations: {}

# Passed to the pod as they are. An annotation here wins over the chart's own.
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Replicas are spread over each of these node labels where the cluster allows it.
spreadOver: [kubernetes.io/hostname]

podDisruptionBudget:
  # Let a drain take one replica at a time.
  enabled: false

networkPolicy:
  # Admit only the peers below and the pod of `helm test`. Outgoing traffic, as to the API server, is left alone.
  enabled: false
  # NetworkPolicy peers that may ask for tokens and keys (ports 8080 and 8443). Include a gateway that asks a gate.
  # With accessPolicies, port 8443 is open to all, and this may be empty.
  from: []
  # Peers that may read /metrics and /statusz (port 8081), and the keys there with tls.clientCASecretName.
  monitoringFrom: []

# These three need the Prometheus operator. Give them the labels by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
podMonitor:
  # Scrape the injected sidecars of all namespaces. A pod's own network policy must let Prometheus reach port token-probes.
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  # The alerts of docs/operations.md. They expect the job label that serviceMonitor gives.
  # With podMonitor they include the alerts for sidecars.
  enabled: false
  labels: {}

dashboard:
  # Put dashboards/token-issuer.json in a ConfigMap with the label grafana_dashboard: "1", for Grafana's sidecar.
  enabled: false
  # Grafana's namespace, if its sidecar looks only there.
  namespace: ""
  labels: {}
  # Such as the one that names Grafana's folder.
  annotations: {}

httpRoute:
  # Publish the proxy through a Gateway API gateway.
  enabled: false
  # The route is made in the gateway's namespace, with a ReferenceGrant here if that is another one.
  gateway: {name: "", namespace: ""}
  hostnames: []
  # The path prefixes to publish. Add /.well-known for verifiers outside the cluster,
  # and /token, /introspect and /services for sidecars there.
  paths: [/v1/admin/keys]

tests:
  # Render the pod of `helm test`.
  enabled: true
  # Any image with sh, grep and curl.
  image: docker.io/nginxinc/nginx-unprivileged:1.28
  # A UID for an image that runs as root, or gives its user by name.
  # runAsUser: 1000
  # Such as those that keep a service mesh's sidecar out, since the test ends only when its pod does.
  podAnnotations: {}
  # A service account in this namespace that one of callers.rules admits. With managed keys, empty means
  # one that the chart makes, and admits with the scope and audience helm-test.
  serviceAccountName: ""
  # A Secret with the tls.crt and tls.key of a client, if tls.clientCASecretName is set.
  clientSecretName: ""

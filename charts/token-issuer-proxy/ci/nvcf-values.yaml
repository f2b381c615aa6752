# NVCF's admin-token-issuer-proxy, for the release admin-issuer-proxy in the namespace api-keys.
# Add your image and your gateway; see docs/migrating-from-nvcf.md.

# A Deployment's selector cannot change, and the NVCF UI knows the Service by name.
nameOverride: helm-admin-token-issuer-proxy
fullnameOverride: admin-token-issuer-proxy
# OpenBao's login role is bound to this name.
serviceAccount:
  name: admin-issuer-proxy

metadata:
  url: http://api-keys.api-keys.svc.cluster.local:8080/v1/services
signer:
  plugin:
    signPath: services/nvcf-api/jwt/sign
    role: admin-issuer-proxy
vault:
  address: http://openbao-server.vault-system.svc.cluster.local:8200
  audience: http://openbao-server.vault-system.svc.cluster.local:8200
  agent:
    role: admin-issuer-proxy
    authPath: auth/jwt
# nvcf-cli sends no credential.
callers:
  allowAnonymous: true

replicaCount: 1
podSecurityContext:
  runAsUser: 1000
  fsGroup: 1000
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: 100m, memory: 128Mi}

httpRoute:
  enabled: true
  gateway: {name: shared-gw, namespace: envoy-gateway-system}
  hostnames: [api-keys.nvcf.localhost]

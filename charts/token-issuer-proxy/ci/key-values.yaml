# A signing key in a Secret, for anonymous callers from one namespace.
metadata:
  url: http://api-keys:8080/v1/services
signer:
  key:
    secretName: signing-keys
callers:
  allowAnonymous: true
podDisruptionBudget:
  enabled: true
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: setup}
  monitoringFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

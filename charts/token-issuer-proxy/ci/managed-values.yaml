# Managed keys, with one admitted service account and a gate.
callers:
  rules:
    - serviceAccount: shop/web
      scopes: [read]
  gates:
    - {name: reports, scopes: [read]}
prometheusRule:
  enabled: true

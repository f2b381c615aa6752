# The key stays in Vault, callers are service accounts, and both links are TLS.
metadata:
  url: http://api-keys:8080/v1/services
signer:
  transit:
    key: admin-tokens
vault:
  address: https://vault.vault.svc:8200
  caSecretName: vault-ca
  audience: vault
  login:
    role: token-issuer-proxy
callers:
  kubernetes:
    enabled: true
  rules:
    - name: installer
      claims: {sub: "system:serviceaccount:setup:installer"}
      scopes: [register_function]
      ttl: 15m
tls:
  secretName: token-issuer-tls

adminIssuerProxy:
  # Like NVCF's proxy, our previous release admits anyone without being told to.
  image: {registry: localhost, repository: token-issuer-proxy, tag: previous}
  readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 2}

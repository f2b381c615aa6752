# The application calls a service with a token that the sidecar keeps in a file. Neither holds a key.
serviceUrl: http://reports:8080/

tokenIssuer:
  issuer:
    url: http://token-issuer.auth.svc:8080
  tokenFiles:
    - {name: header, format: header}

  # These undo values.yaml, whose sidecar signs by itself. A chart of your own needs none of them.
  metadata: {url: ""}
  signer: {key: {secretName: ""}}

# The application calls a service with a token that the sidecar keeps in a file. Neither holds a key.
serviceUrl: http://reports:8080/

tokenIssuer:
  issuer:
    url: https://token-issuer-secure.auth.svc:8443
    # Add the issuer's CA, with --set-file tokenIssuer.issuer.ca=ca.pem. The issuer's notes say how to get that file.
  tokenFiles:
    - {name: header, format: header}

  # These undo values.yaml, whose sidecar signs by itself. A chart of your own needs none of them.
  metadata: {url: ""}
  signer: {key: {secretName: ""}}

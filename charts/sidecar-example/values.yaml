# The application: any image with sh and curl.
image: curlimages/curl:8.11.1

# See token-issuer-sidecar/values.yaml.
tokenIssuer:
  enabled: true
  metadata:
    url: http://api-keys:8080/v1/services
  signer:
    key:
      secretName: signing-keys
  holdApplication: true

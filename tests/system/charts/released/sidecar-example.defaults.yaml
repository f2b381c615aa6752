# The values.yaml of version 0.1.0, which `helm upgrade --reuse-values` keeps.
image: curlimages/curl:8.11.1
tokenIssuer:
  holdApplication: true
  metadata: {url: 'http://api-keys:8080/v1/services'}
  signer:
    key: {secretName: signing-keys}

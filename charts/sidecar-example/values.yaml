# The application: any image with sh and curl, whose user is a number other than 0.
image: docker.io/nginxinc/nginx-unprivileged:1.28

# Call this URL with a token from a file, as keyless-values.yaml does. Empty means to ask the sidecar for tokens.
serviceUrl: ""
# Add a PodMonitor and alerts for a sidecar that has an issuer or token files.
monitoring: false

# See token-issuer-sidecar/values.yaml.
tokenIssuer:
  enabled: true
  metadata:
    url: http://api-keys:8080/v1/services
  signer:
    key:
      secretName: signing-keys
  holdApplication: true

apiVersion: v2
name: sidecar-example
description: An application that gets its tokens from a sidecar
type: application
version: 0.3.0
dependencies:
  # scripts/chart-copies puts it in charts/ here.
  # In a chart of your own, add a repository and run `helm dependency update`.
  - name: token-issuer-sidecar
    version: 0.3.0
    alias: tokenIssuer
    condition: tokenIssuer.enabled

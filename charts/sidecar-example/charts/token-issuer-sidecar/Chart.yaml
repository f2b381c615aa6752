apiVersion: v2
name: token-issuer-sidecar
description: Adds token-issuer-proxy to another chart's pod as a native sidecar
type: library
version: 0.3.0
appVersion: 0.3.0

apiVersion: v2
name: token-issuer-proxy
description: Issues admin tokens, and waits for its dependencies without restarting
type: application
version: 0.1.0
appVersion: 0.1.0

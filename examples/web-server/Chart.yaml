apiVersion: v2
name: web-server
description: Stands for someone else's chart in docs/tutorial-kubernetes.md. It knows nothing of token-issuer-proxy.
version: 0.1.0

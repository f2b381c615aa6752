apiVersion: v2
name: token-issuer-proxy
description: Issues short-lived tokens (JWTs) to pods, and checks them for gateways
type: application
version: 0.3.0
appVersion: 0.3.0

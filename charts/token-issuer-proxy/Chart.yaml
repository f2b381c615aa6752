apiVersion: v2
name: token-issuer-proxy
description: Issues short-lived tokens (JWTs) to pods, and checks them for gateways
type: application
version: 0.2.0
appVersion: 0.2.0

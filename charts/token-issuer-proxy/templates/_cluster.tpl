{{/* This cluster as an issuer, and its service accounts as callers. */}}

{{/* The cluster's `url` in the trust file, or nothing if it is no issuer. */}}
{{- define "token-issuer-proxy.clusterIssuer" -}}
{{- $url := .Values.callers.kubernetes.issuer | default "in-cluster" }}
{{- if include "token-issuer-proxy.clusterForCallers" . }}
  {{- $url }}
{{- else if include "token-issuer-proxy.accessPolicies" . }}
  {{- /* Reused values may hold the usual URL as a default that nobody chose, and no rule depends on it. */}}
  {{- eq $url (include "token-issuer-proxy.usualUrl" .) | ternary "in-cluster" $url }}
{{- end }}
{{- end }}

{{/* Is not empty if the values under callers make it one, whatever accessPolicies says. */}}
{{- define "token-issuer-proxy.clusterForCallers" -}}
{{- $managed := include "token-issuer-proxy.managed" . }}
{{- with .Values.callers }}
{{- $enabled := .kubernetes.enabled }}
{{- if kindIs "invalid" $enabled }}
  {{- $enabled = and $managed (not .issuers) (or .rules .services (not (or .allowAnonymous $.Values.tls.clientCASecretName))) }}
{{- end }}
{{- if $enabled }}true{{ end }}
{{- end }}
{{- end }}

{{/* What a cluster calls itself unless its maker chooses otherwise, as EKS, GKE and AKS do. */}}
{{- define "token-issuer-proxy.usualUrl" -}}
https://kubernetes.default.svc.cluster.local
{{- end }}

{{/* The cluster's entry in the trust file. */}}
{{- define "token-issuer-proxy.apiServer" -}}
{{- $url := include "token-issuer-proxy.clusterIssuer" . -}}
url: {{ quote $url }}
audiences: [{{ quote .Values.callers.kubernetes.audience }}]
{{- if ne $url "in-cluster" }}
# The one address that every cluster's CA vouches for, whatever the issuer is called.
jwks_url: https://kubernetes.default.svc/openid/v1/jwks
ca_file: /run/token-issuer-api-server/ca.crt
bearer_token_file: /run/token-issuer-api-server/token
{{- end }}
# So that a rollout sends no caller to a pod that cannot check its token yet.
resolve: required
attempts: 0
{{- with .Values.callers.kubernetes.subjectPrefix }}
subject_prefix: {{ quote . }}
{{- end }}
{{- if or .Values.callers.services .Values.callers.kubernetes.forServices (include "token-issuer-proxy.accessPolicies" .) }}
for_services: {{ .Values.callers.kubernetes.forServices | default (dict "sub" "system:serviceaccount:*") | include "token-issuer.json" }}
{{- end }}
{{- end }}

{{/* Is not empty if the proxy needs KUBERNETES_CREDENTIALS_DIR, to find its keys or to learn what in-cluster stands for. */}}
{{- define "token-issuer-proxy.needsCredentials" -}}
{{ or (include "token-issuer-proxy.managed" .) (include "token-issuer-proxy.clusterIssuer" .) }}
{{- range .Values.callers.issuers }}{{ if eq .url "in-cluster" }}true{{ end }}{{ end }}
{{- end }}

{{/* The account that the chart makes and admits for `helm test`, or nothing. */}}
{{- define "token-issuer-proxy.ownTestAccount" -}}
{{- if and (include "token-issuer-proxy.managed" .) (include "token-issuer-proxy.clusterForCallers" .) (include "token-issuer-proxy.isOn" .Values.tests.enabled) }}
{{- if not (or .Values.tests.serviceAccountName .Values.callers.allowAnonymous) }}{{ include "token-issuer-proxy.fullname" . }}-test{{ end }}
{{- end }}
{{- end }}

{{- define "token-issuer-proxy.testAccount" -}}
{{ .Values.tests.serviceAccountName | default (include "token-issuer-proxy.ownTestAccount" .) }}
{{- end }}

{{/* Checks a rule that has serviceAccount. Takes a dict: root and rule. */}}
{{- define "token-issuer-proxy.checkServiceAccount" -}}
{{- $label := "[a-z0-9]([-a-z0-9]*[a-z0-9])?" }}
{{- with .rule }}
{{- if not (regexMatch (printf `^%s/(\*|%s(\.%s)*)$` $label $label $label) .serviceAccount) }}
  {{- include "token-issuer-proxy.refuse" (list $.root (printf "serviceAccount: %q names no account: write NAMESPACE/NAME in lower case, or NAMESPACE/* for all of a namespace. Other patterns go in claims.sub." .serviceAccount)) }}
{{- end }}
{{- if or .issuer (hasKey (.claims | default dict) "sub") }}
  {{- include "token-issuer-proxy.refuse" (list $.root "serviceAccount stands for a rule's issuer and claims.sub: remove those, or remove serviceAccount.") }}
{{- end }}
{{- end }}
{{- if not (include "token-issuer-proxy.clusterIssuer" .root) }}
  {{- include "token-issuer-proxy.refuse" (list $.root "A rule names a serviceAccount, but this cluster is no issuer: set callers.kubernetes.enabled=true.") }}
{{- end }}
{{- end }}

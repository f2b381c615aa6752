{{- define "token-issuer-proxy.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{- define "token-issuer-proxy.fullname" -}}
{{- $name := include "token-issuer-proxy.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "token-issuer-proxy.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "token-issuer-proxy.fullname" .) }}
{{- end }}

{{- define "token-issuer-proxy.url" -}}
http{{ if .Values.tls.secretName }}s{{ end }}://{{ include "token-issuer-proxy.fullname" . }}.{{ .Release.Namespace }}.svc:8080
{{- end }}

{{- define "token-issuer-proxy.selector" -}}
app.kubernetes.io/name: {{ include "token-issuer-proxy.name" . | quote }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Unlike the selector, so that the Service sends the test pod no traffic. */}}
{{- define "token-issuer-proxy.testSelector" -}}
app.kubernetes.io/name: token-issuer-test
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "token-issuer-proxy.labels" -}}
{{ include "token-issuer-proxy.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "token-issuer-proxy.metadata" -}}
name: {{ include "token-issuer-proxy.fullname" . }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "token-issuer-proxy.labels" . | nindent 2 }}
{{- end }}

{{/* The settings beyond those of _container.tpl. */}}
{{- define "token-issuer-proxy.settings" -}}
LISTEN_ADDR: ":8080"
SHUTDOWN_DELAY: {{ .Values.shutdownDelaySeconds }}s
{{- /* "false" would also refuse callers whose one credential is a client certificate. */}}
{{- if or .Values.callers.allowAnonymous .Values.callers.rules (not .Values.tls.clientCASecretName) }}
ALLOW_ANONYMOUS: {{ quote .Values.callers.allowAnonymous }}
{{- end }}
{{- if .Values.callers.rules }}
TRUST_FILE: /run/token-issuer-trust/trust.json
{{- end }}
{{- if .Values.tls.secretName }}
TLS_CERT_FILE: /run/token-issuer-tls/tls.crt
TLS_KEY_FILE: /run/token-issuer-tls/tls.key
{{- end }}
{{- if .Values.tls.clientCASecretName }}
TLS_CLIENT_CA_FILE: /run/token-issuer-client-ca/ca.crt
{{- end }}
{{- if not (or .Values.token.issuer .Values.signer.plugin.signPath) }}
TOKEN_ISSUER: {{ include "token-issuer-proxy.url" . }}
{{- end }}
{{- end }}

{{/* The volumes beyond those of _container.tpl. */}}
{{- define "token-issuer-proxy.volumes" -}}
{{- if .Values.callers.rules }}
- name: token-issuer-trust
  configMap: {name: {{ include "token-issuer-proxy.fullname" . }}}
{{- end }}
{{- if .Values.callers.kubernetes.enabled }}
- name: token-issuer-api-server
  projected:
    sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3600}
      - configMap: {name: kube-root-ca.crt}
{{- end }}
{{- with .Values.tls.secretName }}
- name: token-issuer-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- with .Values.tls.clientCASecretName }}
- name: token-issuer-client-ca
  secret:
    secretName: {{ quote . }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}

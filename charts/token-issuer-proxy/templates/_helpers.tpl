{{/* Names and labels. Under a parent, .Chart.Name is the alias. */}}

{{- define "token-issuer-proxy.labelValue" -}}
{{ regexReplaceAll `[^\w.-]` . "_" | trunc 63 | trimAll "-_." }}
{{- end }}

{{/* A selector cannot change, so this keeps the letter case of an alias. */}}
{{- define "token-issuer-proxy.name" -}}
{{ .Values.nameOverride | default .Chart.Name | include "token-issuer-proxy.labelValue" }}
{{- end }}

{{/* Turns tokenIssuer or token_issuer into token-issuer, which can be part of a Service's name. */}}
{{- define "token-issuer-proxy.dnsLabel" -}}
{{ regexReplaceAll "[^a-z0-9]" (regexReplaceAll "([a-z0-9])([A-Z])" . "${1}-${2}" | lower) "-" }}
{{- end }}

{{- define "token-issuer-proxy.fullname" -}}
{{- $name := include "token-issuer-proxy.name" . | include "token-issuer-proxy.dnsLabel" -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- $full := .Values.fullnameOverride | default $joined | include "token-issuer-proxy.dnsLabel" | trunc 63 | trimAll "-" -}}
{{- /* Most clusters want a Service's name to start with a letter. Where one has taken it, a new name would mean new keys. */ -}}
{{- if not (or (regexMatch "^[a-z]" $full) (and $full (lookup "v1" "Service" (include "token-issuer-proxy.namespace" .) $full))) -}}
  {{- $full = print "issuer-" $full | trunc 63 | trimAll "-" -}}
{{- end -}}
{{ $full }}
{{- end }}

{{- define "token-issuer-proxy.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* Is not empty unless its argument is false: a switch that is on by default is absent from reused values. */}}
{{- define "token-issuer-proxy.isOn" -}}
{{ if ne (toString .) "false" }}true{{ end }}
{{- end }}

{{- define "token-issuer-proxy.serviceAccount" -}}
{{- if include "token-issuer-proxy.isOn" .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "token-issuer-proxy.fullname" .) }}
{{- else -}}
{{ .Values.serviceAccount.name | default "default" }}
{{- end }}
{{- end }}

{{/* The Service's type, if that reaches outside the cluster. */}}
{{- define "token-issuer-proxy.externalType" -}}
{{ with (.Values.service).type }}{{ if ne . "ClusterIP" }}{{ . }}{{ end }}{{ end }}
{{- end }}

{{/* The name of the Service that has the probe port. */}}
{{- define "token-issuer-proxy.probeService" -}}
{{- if include "token-issuer-proxy.externalType" . -}}
{{ include "token-issuer-proxy.fullname" . | trunc 56 | trimAll "-" }}-probes
{{- else -}}
{{ include "token-issuer-proxy.fullname" . }}
{{- end }}
{{- end }}

{{- define "token-issuer-proxy.scheme" -}}
http{{ if .Values.tls.secretName }}s{{ end }}
{{- end }}

{{- define "token-issuer-proxy.url" -}}
{{ include "token-issuer-proxy.scheme" . }}://{{ include "token-issuer-proxy.fullname" . }}.{{ include "token-issuer-proxy.namespace" . }}.svc:8080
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

{{- define "token-issuer-proxy.ownLabels" -}}
{{ include "token-issuer-proxy.selector" . }}
app.kubernetes.io/version: {{ include "token-issuer-proxy.labelValue" .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | include "token-issuer-proxy.labelValue" | quote }}
{{- end }}

{{/* Takes a dict: root, and perhaps one resource's labels, which win over commonLabels but not over the chart's own. */}}
{{- define "token-issuer-proxy.labels" -}}
{{- $own := include "token-issuer-proxy.ownLabels" .root | fromYaml }}
{{- $labels := deepCopy $own }}
{{- range $key, $value := .root.Values.commonLabels }}{{ $_ := set $labels $key $value }}{{ end }}
{{- range $key, $value := .labels }}{{ if not (hasKey $own $key) }}{{ $_ := set $labels $key $value }}{{ end }}{{ end }}
{{- include "token-issuer.json" $labels }}
{{- end }}

{{/* One word of a shell command. */}}
{{- define "token-issuer-proxy.shellWord" -}}
{{- if regexMatch `^[\w.:/@-]+$` . }}{{ . }}{{ else }}'{{ regexReplaceAll `[\pC\p{Zl}\p{Zp}]` . "?" | replace "'" `'\''` }}'{{ end }}
{{- end }}

{{/* Takes a dict: root, and perhaps name, namespace, labels and annotations. */}}
{{- define "token-issuer-proxy.metadata" -}}
name: {{ .name | default (include "token-issuer-proxy.fullname" .root) | quote }}
namespace: {{ .namespace | default (include "token-issuer-proxy.namespace" .root) | quote }}
labels: {{ include "token-issuer-proxy.labels" . }}
{{- with .annotations }}
annotations: {{ include "token-issuer.json" . }}
{{- end }}
{{- end }}

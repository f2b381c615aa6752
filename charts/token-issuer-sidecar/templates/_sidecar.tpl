{{/* Call each of these with this chart's own context, such as .Subcharts.tokenIssuer. */}}

{{/* Where the pod's other containers reach the proxy. */}}
{{- define "token-issuer-sidecar.url" -}}
http://127.0.0.1:{{ .Values.port }}
{{- end }}

{{/* Entries for the pod's initContainers. */}}
{{- define "token-issuer-sidecar.initContainers" -}}
{{- if eq (int .Values.port) (int .Values.probePort) }}
  {{- fail "Tokens and probes need a port each: set probePort to something other than port." }}
{{- end }}
{{- $settings := dict "LISTEN_ADDR" (printf "127.0.0.1:%v" .Values.port) }}
{{- if not (or .Values.token.issuer .Values.signer.plugin.signPath) }}
  {{- $_ := set $settings "TOKEN_ISSUER" (include "token-issuer-sidecar.url" .) }}
{{- end -}}
- {{ include "token-issuer.container" (dict "root" . "settings" $settings "probePort" .Values.probePort "readiness" .Values.gateReadiness "volumes" list) | indent 2 | trim }}
  # A native sidecar: it starts before the application and is stopped only after it.
  restartPolicy: Always
  # Waits for the listener alone. A probe that waited for a dependency would restart the sidecar.
  startupProbe:
    httpGet: {path: /livez, port: {{ .Values.probePort }}}
    periodSeconds: 1
    failureThreshold: 60
{{- if .Values.holdApplication }}
- name: token-issuer-wait
  {{- include "token-issuer.image" . | nindent 2 }}
  args: [probe, --wait]
  env:
    - {name: PROBE_ADDR, value: "127.0.0.1:{{ .Values.probePort }}"}
{{- end }}
{{- end }}

{{/* Entries for the pod's volumes. */}}
{{- define "token-issuer-sidecar.volumes" -}}
{{ include "token-issuer.volumes" (dict "root" . "volumes" list) }}
{{- end }}

{{/* Entries for the pod's annotations; there are none without a Vault Agent. */}}
{{- define "token-issuer-sidecar.annotations" -}}
{{- with include "token-issuer.agentAnnotations" . -}}
{{ . }}
# The proxy needs the agent's token before it starts, and an agent placed last would wait behind it.
vault.hashicorp.com/agent-init-first: "true"
{{- with $.Values.securityContext.runAsUser }}
vault.hashicorp.com/agent-run-as-user: {{ int . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* The issuer's own CA, and the port that it certifies. */}}

{{/* Is not empty if the pods have them. Unless asked for, the port must be no way around the operator's own TLS. */}}
{{- define "token-issuer-proxy.secure" -}}
{{- $ownTls := or .Values.tls.secretName (include "token-issuer.inExtraEnv" (list .Values "TLS_CERT_FILE")) }}
{{- if or (include "token-issuer-proxy.accessPolicies" .) (and (include "token-issuer-proxy.managed" .) (not $ownTls)) }}true{{ end }}
{{- end }}

{{- define "token-issuer-proxy.caStore" -}}
{{ include "token-issuer-proxy.fullname" . }}-ca
{{- end }}

{{/* The port has a Service of its own, so that service.type neither publishes it nor changes its name. */}}
{{- define "token-issuer-proxy.secureService" -}}
{{ include "token-issuer-proxy.fullname" . | trunc 56 | trimAll "-" }}-secure
{{- end }}

{{- define "token-issuer-proxy.secureHost" -}}
{{ include "token-issuer-proxy.secureService" . }}.{{ include "token-issuer-proxy.namespace" . }}.svc
{{- end }}

{{/* The settings beyond those of _container.tpl. */}}
{{- define "token-issuer-proxy.settings" -}}
LISTEN_ADDR: ":8080"
SHUTDOWN_DELAY: {{ .Values.shutdownDelaySeconds }}s
{{- /* "false" would also refuse callers whose one credential is a client certificate. */}}
{{- if or .Values.callers.allowAnonymous (include "token-issuer-proxy.hasTrust" .) (not .Values.tls.clientCASecretName) }}
ALLOW_ANONYMOUS: {{ quote .Values.callers.allowAnonymous }}
{{- end }}
{{- if include "token-issuer-proxy.hasTrust" . }}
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
{{- if include "token-issuer-proxy.hasTrust" . }}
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

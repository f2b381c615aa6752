{{/* The settings beyond those of _container.tpl. */}}
{{- define "token-issuer-proxy.settings" -}}
LISTEN_ADDR: ":8080"
SHUTDOWN_DELAY: {{ .Values.shutdownDelaySeconds }}s
{{- /* "false" would also refuse callers whose one credential is a client certificate. */}}
{{- if not (include "token-issuer-proxy.admitsCertificates" .) }}
ALLOW_ANONYMOUS: {{ .Values.callers.allowAnonymous | default false | quote }}
{{- end }}
{{- if include "token-issuer-proxy.watchesTrust" . }}
TRUST_FILE: configmap:{{ include "token-issuer-proxy.fullname" . }}
{{- else if include "token-issuer-proxy.hasTrust" . }}
TRUST_FILE: /run/token-issuer-trust/trust.json
{{- end }}
{{- if .Values.tls.secretName }}
TLS_CERT_FILE: /run/token-issuer-tls/tls.crt
TLS_KEY_FILE: /run/token-issuer-tls/tls.key
{{- end }}
{{- if .Values.tls.clientCASecretName }}
TLS_CLIENT_CA_FILE: /run/token-issuer-client-ca/ca.crt
{{- end }}
{{- if include "token-issuer-proxy.secure" . }}
{{- $host := include "token-issuer-proxy.secureHost" . }}
CA_STORE: secret:{{ include "token-issuer-proxy.caStore" . }}
SECURE_ADDR: ":8443"
SECURE_NAMES: {{ printf "%s,%s.cluster.local" $host $host | quote }}
{{- end }}
{{- if include "token-issuer-proxy.accessPolicies" . }}
ACCESS_POLICIES: "true"
INJECT_WEBHOOK: {{ include "token-issuer-proxy.webhook" . }}
INJECT_IMAGE: {{ include "token-issuer.imageName" . | quote }}
INJECT_ISSUER_URL: https://{{ include "token-issuer-proxy.secureHost" . }}:8443
{{- end }}
{{- if not (or .Values.token.issuer .Values.signer.plugin.signPath) }}
TOKEN_ISSUER: {{ include "token-issuer-proxy.url" . }}
{{- end }}
{{- if include "token-issuer-proxy.needsCredentials" . }}
KUBERNETES_CREDENTIALS_DIR: /run/token-issuer-api-server
{{- end }}
{{- if include "token-issuer-proxy.managed" . }}
KEY_STORE: secret:{{ include "token-issuer-proxy.keyStore" . }}
KEY_ROTATION: {{ (.Values.managedKeys).rotation | default "" | quote }}
KEY_ALGORITHM: {{ (.Values.managedKeys).algorithm | default "" | quote }}
{{- if ((.Values.managedKeys).import).secretName }}
KEY_IMPORT_FILE: /run/token-issuer-import/keys.pem
{{- end }}
{{- if not (or .Values.metadata.url .Values.token.audiences (include "token-issuer.metadataInEnv" .Values)) }}
TOKEN_AUDIENCE: {{ quote .Release.Name }}
{{- end }}
{{- end }}
{{- end }}

{{/* The volumes beyond those of _container.tpl. */}}
{{- define "token-issuer-proxy.volumes" -}}
{{- if and (include "token-issuer-proxy.hasTrust" .) (not (include "token-issuer-proxy.watchesTrust" .)) }}
- name: token-issuer-trust
  configMap: {name: {{ include "token-issuer-proxy.fullname" . | quote }}}
{{- end }}
{{- if include "token-issuer-proxy.needsCredentials" . }}
- name: token-issuer-api-server
  projected:
    sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3600}
      - configMap: {name: kube-root-ca.crt}
      - downwardAPI:
          items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]
{{- end }}
{{- with ((.Values.managedKeys).import).secretName }}
- name: token-issuer-import
  secret:
    secretName: {{ quote . }}
    items: [{key: {{ $.Values.managedKeys.import.secretKey | default $.Values.signer.key.secretKey | quote }}, path: keys.pem}]
{{- end }}
{{- with .Values.tls.secretName }}
- name: token-issuer-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- include "token-issuer.secretVolume" (list "token-issuer-client-ca" .Values.tls.clientCASecretName "ca.crt") }}
{{- end }}

{{/* What token-issuer.container takes, but for root. */}}
{{- define "token-issuer-proxy.proxy" -}}
settings: {{- include "token-issuer-proxy.settings" . | nindent 2 }}
volumes: {{ include "token-issuer-proxy.volumes" . | fromYamlArray | include "token-issuer.json" }}
probePort: 8081
readiness: /readyz
managed: {{ include "token-issuer-proxy.managed" . | quote }}
{{- end }}

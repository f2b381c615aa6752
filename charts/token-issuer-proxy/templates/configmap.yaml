{{- with include "token-issuer-proxy.trust" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $) | nindent 2 }}
data:
  trust.json: | {{- nindent 4 . }}
{{- end }}

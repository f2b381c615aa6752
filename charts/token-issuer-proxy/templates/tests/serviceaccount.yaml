{{- with include "token-issuer-proxy.ownTestAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" .) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}

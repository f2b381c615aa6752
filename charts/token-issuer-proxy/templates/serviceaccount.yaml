{{- if include "token-issuer-proxy.isOn" .Values.serviceAccount.create }}
{{- $name := include "token-issuer-proxy.serviceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" $name "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- else if .Values.serviceAccount.annotations }}
  {{- fail "The chart cannot annotate an account that it does not make: clear serviceAccount.annotations, or set serviceAccount.create=true." }}
{{- end }}

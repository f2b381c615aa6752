apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "token-issuer-proxy.serviceAccount" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "token-issuer-proxy.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

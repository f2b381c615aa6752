{{- if (.Values.dashboard).enabled }}
{{- $values := .Values.dashboard }}
{{- $name := print (include "token-issuer-proxy.fullname" .) "-dashboard" }}
{{- $labels := merge (dict) ($values.labels | default dict) (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" $name "namespace" $values.namespace "labels" $labels "annotations" $values.annotations) | nindent 2 }}
data:
  token-issuer.json: {{ .Files.Get "dashboards/token-issuer.json" | include "token-issuer.json" }}
{{- end }}

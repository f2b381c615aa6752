{{- if .Values.monitoring }}
{{- $sidecar := required "monitoring watches the sidecar: clear it, or set tokenIssuer.enabled=true." .Subcharts.tokenIssuer }}
{{- include "token-issuer-sidecar.monitoring" (dict "sidecar" $sidecar "name" .Release.Name "selector" (dict "app" .Release.Name)) }}
{{- end }}

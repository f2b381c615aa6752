{{- if .Values.serviceMonitor.enabled }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.monitoringFrom) }}
  {{- fail "The network policy would keep Prometheus out: list it in networkPolicy.monitoringFrom." }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "token-issuer-proxy.selector" . | nindent 6 }}
  endpoints:
    - {port: probes, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}

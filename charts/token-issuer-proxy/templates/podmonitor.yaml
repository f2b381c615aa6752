{{- if (.Values.podMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "labels" .Values.podMonitor.labels) | nindent 2 }}
spec:
  # Injection adds no label, so a sidecar is known by the names of its container and port.
  namespaceSelector: {any: true}
  selector: {}
  # Any pod can take those names, so what it can store in Prometheus is limited.
  sampleLimit: 10000
  podMetricsEndpoints:
    - port: token-probes
      path: /metrics
      interval: {{ .Values.podMonitor.interval | default "30s" | quote }}
      relabelings:
        - {action: keep, sourceLabels: [__meta_kubernetes_pod_container_name], regex: token-issuer}
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__], regex: token_issuer_.*}
{{- end }}

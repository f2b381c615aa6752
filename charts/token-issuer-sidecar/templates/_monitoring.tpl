{{/*
A PodMonitor and a PrometheusRule for a sidecar that has an issuer or token files. Takes a dict:
  sidecar   this chart's context
  name      the name of both resources
  selector  labels that select the pods
  labels    optional: the labels that your Prometheus selects such resources by
*/}}
{{- define "token-issuer-sidecar.monitoring" -}}
{{- if include "token-issuer-sidecar.enabled" .sidecar }}
{{- if not (include "token-issuer-sidecar.keepsTokens" .sidecar) }}
  {{- fail "The sidecar keeps no token to watch: set issuer.url or tokenFiles, or leave its monitoring out." }}
{{- end }}
{{- $namespace := .sidecar.Release.Namespace }}
{{- $metadata := dict "name" (required "token-issuer-sidecar.monitoring needs a name." .name) "namespace" $namespace "labels" (.labels | default dict) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ include "token-issuer.json" $metadata }}
spec:
  selector:
    matchLabels: {{ required "token-issuer-sidecar.monitoring needs a selector." .selector | include "token-issuer.json" }}
  podMetricsEndpoints:
    - {port: token-probes, path: /metrics, interval: 30s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ include "token-issuer.json" $metadata }}
spec:
  groups:
    {{- /* The operator names a PodMonitor's job so. */}}
    {{- include "token-issuer.sidecarAlerts" (print $namespace "/" .name) | nindent 4 }}
{{- end }}
{{- end }}

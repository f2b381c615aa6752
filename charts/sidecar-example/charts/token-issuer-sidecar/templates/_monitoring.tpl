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
{{- /* The operator names a PodMonitor's job so. */}}
{{- $job := printf "job=%q" (print $namespace "/" .name) }}
{{- $ours := printf "{%s}" $job }}
{{- $expiry := printf `token_issuer_dependency_expiry_timestamp_seconds{%s, kind!="certificate"}` $job }}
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
    - name: token-issuer-sidecar
      # docs/operations.md has a runbook entry for each.
      rules:
        # Renewal is due at half. The time is the scrape's, by which a short token may since have been replaced.
        - alert: TokenIssuerTokenExpiring
          expr: |-
            {{ $expiry }} - timestamp({{ $expiry }})
              < token_issuer_dependency_lifetime_seconds{{ $ours }} / 3
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: {{`"{{ $labels.pod }} has not renewed the token of {{ $labels.name }}."`}}
        {{- if (.sidecar.Values.guard).service }}
        # A certificate lasts 24 hours, and its renewal is due with 12 left.
        - alert: TokenIssuerCertificateExpiring
          expr: token_issuer_dependency_expiry_timestamp_seconds{ {{- $job }}, kind="certificate"} - time() < 8 * 3600
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: {{`"{{ $labels.pod }} has not renewed its certificate."`}}
        {{- end }}
        - alert: TokenIssuerDependencyUnready
          expr: token_issuer_dependency_ready{{ $ours }} == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} cannot use {{ $labels.name }}."`}}
{{- end }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- $namespace := include "token-issuer-proxy.namespace" . }}
{{- /* The operator names a ServiceMonitor's job after the Service. */}}
{{- $job := include "token-issuer-proxy.probeService" . }}
{{- $ours := printf "job=%q, namespace=%q" $job $namespace }}
{{- /* Bad tokens at a gate are ordinary. Gates have a ratio of their own, so that their traffic hides nothing. */}}
{{- $ourFault := "not_ready|issuer_unresolved|issuer_awaited|overloaded|rate_limited|too_large" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    - name: token-issuer-proxy
      # docs/operations.md has a runbook entry for each.
      rules:
        - alert: TokenIssuerDown
          expr: absent(token_issuer_ready{ {{- $ours -}} } == 1)
          for: 5m
          labels: {severity: critical, namespace: {{ quote $namespace }}, job: {{ quote $job }}}
          annotations:
            summary: No replica is both ready and scraped.
        - alert: TokenIssuerDependencyUnready
          expr: token_issuer_dependency_ready{ {{- $ours -}} } == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} cannot use {{ $labels.name }}."`}}
        - alert: TokenIssuerStaleKeys
          expr: token_issuer_dependency_stale{ {{- $ours }}, kind="issuer"} == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} cannot refresh the keys of {{ $labels.name }}."`}}
        - alert: TokenIssuerRefusals
          expr: |-
            sum by (namespace, job, reason) (rate(token_issuer_refusals_total{ {{- $ours }}, route!~"/auth|/introspect|/services/.*", reason!~"signer_.*"}[5m]))
              / ignoring (reason) group_left
            sum by (namespace, job) (rate(token_issuer_request_duration_seconds_count{ {{- $ours }}, route!~"/auth|/introspect|/services/.*"}[5m]))
              > 0.1
            or
            sum by (namespace, job, reason) (rate(token_issuer_refusals_total{ {{- $ours }}, route=~"/auth|/introspect|/services/.*", reason=~{{ quote $ourFault }}}[5m]))
              / ignoring (reason) group_left
            sum by (namespace, job) (rate(token_issuer_request_duration_seconds_count{ {{- $ours }}, route=~"/auth|/introspect|/services/.*"}[5m]))
              > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: {{`"Over a tenth of the requests for a token are refused as {{ $labels.reason }}."`}}
        - alert: TokenIssuerSignerErrors
          expr: sum by (namespace, job, reason) (rate(token_issuer_refusals_total{ {{- $ours }}, reason=~"signer_.*"}[5m])) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: {{`"Requests for a token keep failing as {{ $labels.reason }}."`}}
        - alert: TokenIssuerFileRejected
          expr: token_issuer_files_rejected{ {{- $ours -}} } > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} still uses the old contents of a changed file."`}}
        - alert: TokenIssuerLogLinesDropped
          expr: increase(token_issuer_log_lines_dropped_total{ {{- $ours -}} }[10m]) > 0
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} has dropped log lines."`}}
        {{- if include "token-issuer-proxy.managed" . }}
        - alert: TokenIssuerKeyStoreUnread
          expr: time() - token_issuer_key_store_read_timestamp_seconds{ {{- $ours -}} } > 600
          labels: {severity: critical}
          annotations:
            summary: {{`"{{ $labels.pod }} has not read its keys for 10 minutes, and stops signing after an hour."`}}
        - alert: TokenIssuerRotationOverdue
          expr: time() - token_issuer_key_rotation_due_timestamp_seconds{ {{- $ours -}} } > 900
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} still signs with a key that was due for rotation over 15 minutes ago."`}}
        {{- end }}
        {{- if include "token-issuer-proxy.watchesTrust" . }}
        - alert: TokenIssuerPoliciesUnconfirmed
          expr: token_issuer_dependency_stale{ {{- $ours }}, kind="policies"} == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: {{`"{{ $labels.pod }} misses changes to {{ $labels.name }}, and is unready after an hour."`}}
        {{- end }}
        {{- if include "token-issuer-proxy.accessPolicies" . }}
        - alert: TokenIssuerWebhookNotKept
          expr: token_issuer_dependency_stale{ {{- $ours }}, kind="webhook"} == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: {{`"{{ $labels.pod }} cannot keep the webhook right, so annotated pods may be refused or get no sidecar."`}}
        {{- end }}
        {{- if include "token-issuer-proxy.secure" . }}
        - alert: TokenIssuerCAStoreUnread
          expr: time() - token_issuer_ca_store_read_timestamp_seconds{ {{- $ours -}} } > 600
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.pod }} has not read its CA for 10 minutes, and would miss a replacement."`}}
        # A certificate lasts 24 hours, and its renewal is due with 12 left.
        - alert: TokenIssuerCertificateExpiring
          expr: token_issuer_dependency_expiry_timestamp_seconds{ {{- $ours }}, kind="ca", name="certificate"} - time() < 8 * 3600
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: {{`"{{ $labels.pod }} has not renewed its certificate."`}}
        {{- end }}
    {{- if (.Values.podMonitor).enabled }}
    {{- /* The operator names a PodMonitor's job so. */}}
    {{- include "token-issuer.sidecarAlerts" (print $namespace "/" (include "token-issuer-proxy.fullname" .)) | nindent 4 }}
    {{- end }}
{{- end }}

{{/*
The alerts for sidecars, as one group of a PrometheusRule. Takes the name of the job that scrapes them.
scripts/chart-copies copies this file from token-issuer-proxy to token-issuer-sidecar.
*/}}
{{- define "token-issuer.sidecarAlerts" -}}
{{- $job := printf "job=%q" . }}
{{- $expiry := printf `token_issuer_dependency_expiry_timestamp_seconds{%s, kind!="certificate"}` $job -}}
- name: token-issuer-sidecar
  # docs/operations.md has a runbook entry for each.
  rules:
    # Renewal is due at half. The time is the scrape's, by which a short token may since have been replaced.
    - alert: TokenIssuerTokenExpiring
      expr: |-
        {{ $expiry }} - timestamp({{ $expiry }})
          < token_issuer_dependency_lifetime_seconds{ {{- $job -}} } / 3
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: {{`"{{ $labels.pod }} has not renewed the token of {{ $labels.name }}."`}}
    # A certificate lasts 24 hours, and its renewal is due with 12 left.
    - alert: TokenIssuerCertificateExpiring
      expr: token_issuer_dependency_expiry_timestamp_seconds{ {{- $job }}, kind="certificate"} - time() < 8 * 3600
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: {{`"{{ $labels.pod }} has not renewed its certificate."`}}
    # Guards and forwards have their own alerts. A forward's token is also a dependency of the kind "signer".
    - alert: TokenIssuerDependencyUnready
      expr: |-
        token_issuer_dependency_ready{ {{- $job }}, kind!~"guard|forward|signer"} == 0
          or (token_issuer_dependency_ready{ {{- $job }}, kind="signer"} == 0
            unless on (namespace, pod) token_issuer_dependency_ready{ {{- $job }}, kind="forward"} == 0)
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: {{`"{{ $labels.pod }} cannot use {{ $labels.name }}."`}}
    - alert: TokenIssuerGuardViewOld
      expr: token_issuer_guard_view_age_seconds{ {{- $job -}} } > 600 < 3600
      labels: {severity: critical}
      annotations:
        summary: {{`"{{ $labels.pod }} misses changes to the policy of {{ $labels.service }}, and answers 503 after an hour."`}}
    - alert: TokenIssuerGuardHasNoView
      expr: token_issuer_dependency_ready{ {{- $job }}, kind="guard"} == 0
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: {{`"{{ $labels.pod }} has no usable policy for {{ $labels.name }}, and answers 503."`}}
    - alert: TokenIssuerApplicationUnreachable
      expr: |-
        rate(token_issuer_guard_upstream_failures_total{ {{- $job -}} }[5m])
          / rate(token_issuer_guard_request_duration_seconds_count{ {{- $job -}} }[5m]) > 0.1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: {{`"The application in {{ $labels.pod }} gives no whole reply to over a tenth of its requests."`}}
    - alert: TokenIssuerForwardHasNoToken
      expr: token_issuer_dependency_ready{ {{- $job }}, kind="forward"} == 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: {{`"The forward on {{ $labels.name }} in {{ $labels.pod }} has no token."`}}
    - alert: TokenIssuerForwardFailing
      expr: |-
        sum without (outcome) (rate(token_issuer_forward_requests_total{ {{- $job }}, outcome="upstream_failed"}[5m]))
          / sum without (outcome) (rate(token_issuer_forward_requests_total{ {{- $job -}} }[5m])) > 0.1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: {{`"The forward on {{ $labels.forward }} in {{ $labels.pod }} gets no whole reply to over a tenth of its requests."`}}
{{- end }}

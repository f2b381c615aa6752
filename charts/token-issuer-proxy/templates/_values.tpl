{{/* Checks of the values that only this chart has, beyond those of _callers.tpl and of each resource. */}}

{{- define "token-issuer-proxy.checkValues" -}}
{{- if not (include "token-issuer-proxy.isOn" .Values.enabled) }}
  {{- fail (printf "enabled=false works only through a parent chart: add `condition: %s.enabled` to its dependency, or remove the value." .Chart.Name) }}
{{- end }}
{{- range $key, $_ := include "token-issuer-proxy.selector" . | fromYaml }}
  {{- if hasKey ($.Values.commonLabels | default dict) $key }}
    {{- fail (printf "%s selects the pods: remove it from commonLabels." $key) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* One a line; see token-issuer.warnings. */}}
{{- define "token-issuer-proxy.warnings" -}}
{{- include "token-issuer.warnings" . }}
{{- with .Values }}
{{- if not (include "token-issuer-proxy.clusterIssuer" $) }}
  {{- $defaults := dict "callers.kubernetes.issuer" "" "callers.kubernetes.subjectPrefix" "" }}
  {{- if not .tests.serviceAccountName }}{{ $_ := set $defaults "callers.kubernetes.audience" "token-issuer" }}{{ end }}
  {{- include "token-issuer.unused" (list $ "without callers.kubernetes.enabled=true" $defaults) }}
{{- end }}
{{- if and (include "token-issuer-proxy.hasTrust" $) (not .callers.allowAnonymous) }}
  {{- include "token-issuer.unused" (list $ "on callers that a rule admits, and callers.allowAnonymous is off" (dict "token.subject" "" "token.scopes" list "signer.plugin.role" "")) }}
{{- end }}
{{- if not .serviceMonitor.enabled }}
  {{- include "token-issuer.unused" (list $ "without serviceMonitor.enabled=true" (dict "serviceMonitor.interval" "30s" "serviceMonitor.labels" dict)) }}
{{- end }}
{{- if not (.podMonitor).enabled }}
  {{- include "token-issuer.unused" (list $ "without podMonitor.enabled=true" (dict "podMonitor.interval" "30s" "podMonitor.labels" dict)) }}
{{- end }}
{{- if not (.dashboard).enabled }}
  {{- include "token-issuer.unused" (list $ "without dashboard.enabled=true" (dict "dashboard.namespace" "" "dashboard.labels" dict "dashboard.annotations" dict)) }}
{{- end }}
{{- if not .prometheusRule.enabled }}
  {{- include "token-issuer.unused" (list $ "without prometheusRule.enabled=true" (dict "prometheusRule.labels" dict)) }}
{{- end }}
{{- if not .httpRoute.enabled }}
  {{- include "token-issuer.unused" (list $ "without httpRoute.enabled=true" (dict "httpRoute.gateway.name" "" "httpRoute.gateway.namespace" "" "httpRoute.hostnames" list "httpRoute.paths" (list "/v1/admin/keys"))) }}
{{- end }}
{{- if not (include "token-issuer-proxy.isOn" .tests.enabled) }}
  {{- include "token-issuer.unused" (list $ "without tests.enabled=true" (dict "tests.image" "docker.io/nginxinc/nginx-unprivileged:1.28" "tests.runAsUser" 0 "tests.podAnnotations" dict "tests.serviceAccountName" "" "tests.clientSecretName" "")) }}
{{- else }}
  {{- include "token-issuer.shortName" (list "tests.image" .tests.image) }}
  {{- if not .callers.rules }}
    {{- include "token-issuer.unused" (list $ "without callers.rules" (dict "tests.serviceAccountName" "")) }}
  {{- end }}
  {{- if not .tls.clientCASecretName }}
    {{- include "token-issuer.unused" (list $ "without tls.clientCASecretName" (dict "tests.clientSecretName" "")) }}
  {{- end }}
{{- end }}
{{- range $path, $labels := dict "podLabels" .podLabels "serviceMonitor.labels" .serviceMonitor.labels "prometheusRule.labels" .prometheusRule.labels "podMonitor.labels" (.podMonitor).labels "dashboard.labels" (.dashboard).labels }}
  {{- range $key, $value := include "token-issuer-proxy.ownLabels" $ | fromYaml }}
    {{- if and (hasKey ($labels | default dict) $key) (ne (get $labels $key) $value) }}
WARNING: {{ $path }} has no effect on {{ $key }}, which the chart sets.
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

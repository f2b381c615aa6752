{{- if .Values.podDisruptionBudget.enabled }}
{{- if lt (int .Values.replicaCount) 2 }}
  {{- fail "A disruption budget cannot protect one replica: set replicaCount to 2 or more, or podDisruptionBudget.enabled=false." }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A pod that waits for a dependency must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "token-issuer-proxy.selector" . | nindent 6 }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- if not .Values.networkPolicy.from }}
  {{- fail "The network policy would admit no caller: list their peers in networkPolicy.from." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "token-issuer-proxy.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "token-issuer-proxy.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
        - podSelector:
            matchLabels: {{- include "token-issuer-proxy.testSelector" . | nindent 14 }}
    {{- with .Values.networkPolicy.monitoringFrom }}
    - ports: [{port: 8081}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

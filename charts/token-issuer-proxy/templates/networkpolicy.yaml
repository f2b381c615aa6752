{{- if .Values.networkPolicy.enabled }}
{{- $open := include "token-issuer-proxy.accessPolicies" . }}
{{- $tests := include "token-issuer-proxy.isOn" .Values.tests.enabled }}
{{- if not (or .Values.networkPolicy.from $open) }}
  {{- fail "The network policy would admit no caller: list their peers in networkPolicy.from." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "token-issuer-proxy.selector" . | nindent 6 }}
  {{- /* Not Egress: the pods must reach the API server, whose address a chart cannot know. */}}
  policyTypes: [Ingress]
  ingress:
    {{- if $open }}
    # For the API server, which no peer can name, and for injected pods in any namespace. It admits no anonymous caller.
    - ports: [{port: 8443, protocol: TCP}]
    {{- end }}
    {{- /* A rule with no peers would admit all. */}}
    {{- if or .Values.networkPolicy.from $tests }}
    - ports: [{port: 8080, protocol: TCP}{{ if and (include "token-issuer-proxy.secure" .) (not $open) }}, {port: 8443, protocol: TCP}{{ end }}]
      from:
        {{- range .Values.networkPolicy.from }}
        - {{ include "token-issuer.json" . }}
        {{- end }}
        {{- if $tests }}
        - podSelector:
            matchLabels: {{- include "token-issuer-proxy.testSelector" . | nindent 14 }}
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.monitoringFrom }}
    - ports: [{port: 8081, protocol: TCP}]
      from: {{ include "token-issuer.json" . }}
    {{- end }}
{{- else if or .Values.networkPolicy.from .Values.networkPolicy.monitoringFrom }}
  {{- fail "The listed peers would keep nobody out: set networkPolicy.enabled=true, or clear networkPolicy.from and networkPolicy.monitoringFrom." }}
{{- end }}

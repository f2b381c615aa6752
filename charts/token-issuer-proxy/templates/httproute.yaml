{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- $name := include "token-issuer-proxy.fullname" $ }}
{{- $namespace := .gateway.namespace | default $.Release.Namespace }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "token-issuer-proxy.labels" $ | nindent 4 }}
spec:
  parentRefs:
    - name: {{ required "The route needs a gateway: set httpRoute.gateway.name." .gateway.name | quote }}
      namespace: {{ quote $namespace }}
  {{- with .hostnames }}
  hostnames: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    - matches:
        {{- range .paths }}
        - path: {type: PathPrefix, value: {{ quote . }}}
        {{- end }}
      backendRefs:
        - {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, port: 8080}
{{- if ne $namespace $.Release.Namespace }}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {{- include "token-issuer-proxy.metadata" $ | nindent 2 }}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: {{ quote $namespace }}}]
  to: [{group: "", kind: Service, name: {{ $name }}}]
{{- end }}
{{- end }}
{{- end }}

{{- with .Values.httpRoute }}
{{- if .enabled }}
{{- $name := include "token-issuer-proxy.fullname" $ }}
{{- $ours := include "token-issuer-proxy.namespace" $ }}
{{- $namespace := .gateway.namespace | default $ours }}
{{- if not .paths }}
  {{- fail "A route with no paths would publish them all: list them in httpRoute.paths." }}
{{- end }}
{{- range $path := .paths }}
{{- range $.Values.callers.gates }}
  {{- if regexMatch (printf "^/auth(/?$|/%s(/|$))" .name) $path }}
    {{- fail (printf "A gateway asks a gate through the Service, and clients need no route to it: remove %s from httpRoute.paths." $path) }}
  {{- end }}
{{- end }}
{{- end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "namespace" $namespace) | nindent 2 }}
spec:
  parentRefs:
    - name: {{ required "The route needs a gateway: set httpRoute.gateway.name." .gateway.name | quote }}
      namespace: {{ quote $namespace }}
  {{- with .hostnames }}
  hostnames: {{ include "token-issuer.json" . }}
  {{- end }}
  rules:
    - matches:
        {{- range .paths }}
        - path: {type: PathPrefix, value: {{ quote . }}}
        {{- end }}
      backendRefs:
        - {name: {{ quote $name }}, namespace: {{ quote $ours }}, port: 8080}
{{- if ne $namespace $ours }}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $) | nindent 2 }}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: {{ quote $namespace }}}]
  to: [{group: "", kind: Service, name: {{ quote $name }}}]
{{- end }}
{{- end }}
{{- end }}

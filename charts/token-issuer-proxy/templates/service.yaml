{{- $external := include "token-issuer-proxy.externalType" . }}
{{- $probes := dict "name" "probes" "port" 8081 "targetPort" "probes" "protocol" "TCP" }}
{{- if include "token-issuer-proxy.secure" . }}
apiVersion: v1
kind: Service
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" (include "token-issuer-proxy.secureService" .)) | nindent 2 }}
spec:
  {{- with (.Values.service).ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector: {{- include "token-issuer-proxy.selector" . | nindent 4 }}
  ports:
    - {name: https, appProtocol: https, port: 8443, targetPort: secure, protocol: TCP}
---
{{- end }}
{{- /* /statusz and /metrics ask for no credential, so their port never leaves the cluster. */}}
{{- if and $external (or .Values.serviceMonitor.enabled .Values.prometheusRule.enabled .Values.tls.clientCASecretName) }}
apiVersion: v1
kind: Service
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" (include "token-issuer-proxy.probeService" .)) | nindent 2 }}
spec:
  {{- with (.Values.service).ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector: {{- include "token-issuer-proxy.selector" . | nindent 4 }}
  ports:
    - {{ toJson $probes }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "annotations" (.Values.service).annotations) | nindent 2 }}
spec:
  type: {{ $external | default "ClusterIP" }}
  {{- with (.Values.service).ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  selector: {{- include "token-issuer-proxy.selector" . | nindent 4 }}
  ports:
    {{- /* Meshes take the protocol from the name or appProtocol. The pods' port keeps one name, so a rollout drops none. */}}
    - name: {{ include "token-issuer-proxy.scheme" . }}
      {{- if .Values.tls.secretName }}
      appProtocol: https
      {{- end }}
      port: 8080
      targetPort: http
      protocol: TCP
    {{- if not $external }}
    - {{ toJson $probes }}
    {{- end }}

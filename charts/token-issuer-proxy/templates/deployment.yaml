{{- include "token-issuer-proxy.checkValues" . }}
{{- $sized := set (omit . "Values") "Values" (deepCopy .Values) }}
{{- include "token-issuer-proxy.makeRoomForGuards" $sized }}
{{- $proxy := set (include "token-issuer-proxy.proxy" . | fromYaml) "root" $sized }}
{{- $container := include "token-issuer.container" $proxy }}
{{- include "token-issuer-proxy.checkKeys" . }}
{{- include "token-issuer-proxy.checkPolicies" . }}
{{- include "token-issuer-proxy.checkCallers" . }}
{{- include "token-issuer-proxy.checkAnonymous" . }}
{{- $annotations := include "token-issuer.agentAnnotations" . | fromYaml }}
{{- if $annotations }}
{{- /* Only its owner and group may read the agent's token file. */}}
{{- if or (.Values.securityContext).runAsUser (include "token-issuer.onOpenShift" .) }}
  {{- $_ := set $annotations "vault.hashicorp.com/agent-run-as-same-user" "true" }}
{{- else }}
  {{- /* The injector refuses "the same user" unless the container names one. The image's is 1000. */}}
  {{- $_ := set $annotations "vault.hashicorp.com/agent-run-as-user" ((.Values.podSecurityContext).runAsUser | default 1000 | int | toString) }}
{{- end }}
{{- end }}
{{- /* No checksum of the trust file: pods reload it, and a revocation must not wait for a rollout. */}}
apiVersion: apps/v1
kind: Deployment
{{- include "token-issuer-proxy.warnings" . | include "token-issuer.asComments" }}
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  progressDeadlineSeconds: {{ int .Values.progressDeadlineSeconds }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "token-issuer-proxy.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ include "token-issuer-proxy.labels" (dict "root" $ "labels" .Values.podLabels) }}
      {{- with mergeOverwrite $annotations .Values.podAnnotations }}
      annotations: {{ include "token-issuer.json" . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "token-issuer-proxy.serviceAccount" . | quote }}
      automountServiceAccountToken: false
      # A Service's name could otherwise turn into a variable that the proxy reads as a setting.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 25 }}
      securityContext: {{ include "token-issuer.json" .Values.podSecurityContext }}
      containers:
        - {{ $container | indent 10 | trim }}
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
            - {name: probes, containerPort: 8081, protocol: TCP}
            {{- if include "token-issuer-proxy.secure" . }}
            - {name: secure, containerPort: 8443, protocol: TCP}
            {{- end }}
      volumes: {{- include "token-issuer.volumes" $proxy | nindent 8 }}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "token-issuer-proxy.selector" $ | nindent 14 }}
          # Pods that a rollout is about to remove must not count.
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ include "token-issuer.json" . }}
      {{- end }}
      {{- end }}

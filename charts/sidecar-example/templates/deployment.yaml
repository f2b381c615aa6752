apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ quote .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ quote .Release.Name }}}
      {{- with .Subcharts.tokenIssuer }}
      {{- with include "token-issuer-sidecar.annotations" . }}
      annotations: {{- nindent 8 . }}
      {{- end }}
      {{- end }}
    spec:
      {{- with .Subcharts.tokenIssuer }}
      initContainers: {{- include "token-issuer-sidecar.initContainers" . | nindent 8 }}
      volumes: {{- include "token-issuer-sidecar.volumes" . | nindent 8 }}
      {{- end }}
      containers:
        - name: application
          image: {{ quote .Values.image }}
          {{- with .Subcharts.tokenIssuer }}
          {{- with include "token-issuer-sidecar.volumeMounts" . }}
          volumeMounts: {{- nindent 12 . }}
          {{- end }}
          {{- end }}
          {{- if .Values.serviceUrl }}
          {{- $file := ((.Subcharts.tokenIssuer).Values).tokenFiles | default list | first | default dict }}
          {{- if ne (toString $file.format) "header" }}
            {{- fail "curl needs a whole header to call serviceUrl: give the first of tokenIssuer.tokenFiles the format header." }}
          {{- end }}
          env:
            - {name: HEADER_FILE, value: {{ include "token-issuer-sidecar.directory" . }}/{{ $file.name }}}
            - {name: SERVICE_URL, value: {{ quote .Values.serviceUrl }}}
          command:
            - sh
            - -c
            - |
              trap exit TERM QUIT
              while :; do curl -sS -H "@$HEADER_FILE" -o /dev/null -w "HTTP %{http_code}\n" "$SERVICE_URL"; sleep 1; done
          {{- else }}
          {{- with .Subcharts.tokenIssuer }}
          {{- if and (include "token-issuer-sidecar.enabled" .) (not (include "token-issuer-sidecar.url" .)) }}
            {{- fail "The application has nobody to ask: set serviceUrl, or tokenIssuer.serveTokens=true." }}
          {{- end }}
          env:
            - name: TOKEN_URL
              value: {{ include "token-issuer-sidecar.url" . }}/v1/admin/keys
          {{- end }}
          command:
            - sh
            - -c
            # Asks for a token when it starts, and for another after three seconds of draining.
            - |
              ask() { curl -sS -X POST -o /dev/null -w "$1: HTTP %{http_code}\n" "$TOKEN_URL"; }
              trap 'sleep 3; ask draining; exit' TERM QUIT
              ask starting
              while sleep 1; do :; done
          {{- end }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}

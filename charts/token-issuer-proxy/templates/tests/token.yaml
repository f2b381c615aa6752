{{- /*
`helm template | kubectl apply` makes this pod too, and a pod cannot be changed. So it spells out what the API server
would otherwise fill in, and a second apply finds nothing to change.
*/}}
{{- if include "token-issuer-proxy.isOn" .Values.tests.enabled }}
{{- $account := include "token-issuer-proxy.testAccount" . }}
{{- $credentials := or $account .Values.tls.secretName .Values.tests.clientSecretName }}
{{- $security := deepCopy (.Values.securityContext | default dict) }}
{{- $user := .Values.tests.runAsUser | default $security.runAsUser | default (.Values.podSecurityContext).runAsUser }}
{{- /* curl's own image gives its user by name, and the kubelet cannot tell that a name is not root. */}}
{{- if and (regexMatch "curl(images)?/curl" .Values.tests.image) (not (or $user (include "token-issuer.onOpenShift" .))) }}
  {{- $user = 1000 }}
{{- end }}
{{- with $user }}{{ $_ := set $security "runAsUser" (int .) }}{{ end }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "token-issuer-proxy.fullname" . }}-test
  namespace: {{ include "token-issuer-proxy.namespace" . | quote }}
  labels: {{ merge (include "token-issuer-proxy.testSelector" . | fromYaml) (.Values.commonLabels | default dict) | include "token-issuer.json" }}
  annotations: {{ merge (dict "helm.sh/hook" "test") (.Values.tests.podAnnotations | default dict) (dict "helm.sh/hook-delete-policy" "before-hook-creation") | include "token-issuer.json" }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ $account | default "default" | quote }}
  automountServiceAccountToken: false
  {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" }}
  {{- with get $.Values $field }}
  {{ $field }}: {{ include "token-issuer.json" . }}
  {{- end }}
  {{- end }}
  {{- with .Values.tolerations }}
  tolerations:
    {{- range . }}
    - {{ include "token-issuer.json" . }}
    {{- end }}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  {{- end }}
  containers:
    - name: test
      image: {{ quote .Values.tests.image }}
      securityContext: {{ include "token-issuer.json" $security }}
      resources: {{ include "token-issuer.json" .Values.resources }}
      command:
        - sh
        - -c
        # Prints a refusal, but never a token. The Service can lag a moment behind a pod that is just ready.
        - |
          {{- if $account }}
          set -- -H "Authorization: Bearer $(cat /credentials/token)"
          {{- end }}
          {{- if .Values.tls.secretName }}
          set -- "$@" --cacert /credentials/ca.crt
          {{- end }}
          {{- if .Values.tests.clientSecretName }}
          set -- "$@" --cert /credentials/tls.crt --key /credentials/tls.key
          {{- end }}
          reply=$(curl -sS --max-time 10 --retry 5 --retry-connrefused "$@" -X POST \
            {{ include "token-issuer-proxy.url" . }}/v1/admin/keys)
          echo "$reply" | grep -q '"value":"ey' && echo "got a token" && exit
          echo "no token: $reply"
          echo "If callers need a credential, set tests.serviceAccountName or tests.clientSecretName."
          exit 1
      volumeMounts: [{name: credentials, mountPath: /credentials, readOnly: true}]
  volumes:
    - name: credentials
      {{- if not $credentials }}
      # Server-side apply would drop an empty map.
      projected: {defaultMode: 420}
      {{- else }}
      projected:
        sources:
          {{- if $account }}
          - serviceAccountToken: {path: token, expirationSeconds: 3600, audience: {{ quote .Values.callers.kubernetes.audience }}}
          {{- end }}
          {{- with .Values.tls.secretName }}
          - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
          {{- end }}
          {{- with .Values.tests.clientSecretName }}
          - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
          {{- end }}
      {{- end }}
{{- end }}

{{/* The pod of preflight.yaml. It reads the trust file as a replica would, and is given no keys. */}}
{{- define "token-issuer-proxy.preflightPod" -}}
{{- $proxy := set (include "token-issuer-proxy.proxy" . | fromYaml) "root" . }}
{{- /* Always a mounted copy: the replicas' ConfigMap still holds the old file, and at an install there is no Role yet. */}}
{{- if include "token-issuer-proxy.watchesTrust" . }}
  {{- $_ := set $proxy.settings "TRUST_FILE" "/run/token-issuer-trust/trust.json" }}
  {{- $_ := set $proxy "volumes" (prepend $proxy.volumes (dict "name" "token-issuer-trust")) }}
{{- end }}
{{- $container := include "token-issuer.container" $proxy | fromYaml }}

{{- /* Only the volumes that hold the trust file and the files that it names: another may be late, or in use. */}}
{{- $paths := list "/run/token-issuer-trust/" "/run/token-issuer-api-server/" }}
{{- range .Values.callers.issuers }}
  {{- range pick . "ca_file" "jwks_file" "bearer_token_file" }}{{ $paths = append $paths (print (clean .) "/") }}{{ end }}
{{- end }}
{{- $env := list }}
{{- range $container.env }}
  {{- if not (regexMatch "^(VAULT|BAO)_" .name) }}{{ $env = append $env . }}{{ end }}
  {{- if and (eq .name "KUBERNETES_CREDENTIALS_DIR") .value }}{{ $paths = append $paths (print (clean .value) "/") }}{{ end }}
{{- end }}
{{- $mounts := list }}
{{- $mounted := dict }}
{{- range $mount := $container.volumeMounts }}
  {{- range $paths }}
    {{- if hasPrefix (print (clean $mount.mountPath) "/") . }}
      {{- $mounts = append $mounts $mount | uniq }}
      {{- $_ := set $mounted $mount.name true }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* At an install the pods' account may not exist yet. Later it may be what holds the image pull secrets. */}}
{{- $account := include "token-issuer-proxy.serviceAccount" . }}
{{- if not (lookup "v1" "ServiceAccount" (include "token-issuer-proxy.namespace" .) $account) }}{{ $account = "default" }}{{ end }}

{{- /* No Service selects these labels. A mesh's sidecar would keep the Job from ending. */}}
{{- $labels := dict "app.kubernetes.io/name" "token-issuer-preflight" "app.kubernetes.io/instance" .Release.Name "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" -}}
metadata:
  labels: {{ merge $labels (.Values.commonLabels | default dict) | include "token-issuer.json" }}
  annotations: {linkerd.io/inject: disabled, consul.hashicorp.com/connect-inject: "false"}
spec:
  restartPolicy: Never
  serviceAccountName: {{ quote $account }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {{ include "token-issuer.json" .Values.podSecurityContext }}
  {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
  {{- with get $.Values $field }}
  {{ $field }}: {{ include "token-issuer.json" . }}
  {{- end }}
  {{- end }}
  {{- /* A rule that keeps replicas apart could leave this pod no node. */}}
  {{- with (.Values.affinity).nodeAffinity }}
  affinity: {nodeAffinity: {{ include "token-issuer.json" . }}}
  {{- end }}
  containers:
    - name: preflight
      {{- include "token-issuer.image" . | nindent 6 }}
      args:
        - test
        - --as-server
        - --advice
        - |-
          Helm stops here, so nothing was revoked and nothing else has changed. Correct the values under callers.
          In an emergency, run the same command with --no-hooks: running pods then enforce the file's well-formed deny and revoked entries, but no new pod can start until it is corrected.
          {{- with include "token-issuer-proxy.assumedUrl" . }}
          If that says that {{ quote . }} is no issuer: this cluster has another URL, and entries for that one match nobody. To have the cluster's rules admit callers, review them, write in-cluster for that URL, and set callers.kubernetes.issuer=in-cluster. To leave them idle, set callers.kubernetes.issuer to that URL.
          {{- end }}
      env:
        {{- range $env }}
        - {{ include "token-issuer.json" . }}
        {{- end }}
      volumeMounts: {{ include "token-issuer.json" $mounts }}
  volumes:
    - {name: token-issuer-trust, configMap: {name: {{ include "token-issuer-proxy.fullname" . }}-preflight}}
    {{- range include "token-issuer.volumes" $proxy | fromYamlArray }}
    {{- if and (hasKey $mounted .name) (ne .name "token-issuer-trust") }}
    - {{ include "token-issuer.json" . }}
    {{- end }}
    {{- end }}
{{- end }}

{{/* The events of the hook. Takes a list: the chart's context, and the pod. */}}
{{- define "token-issuer-proxy.preflightEvents" -}}
{{- $spec := (last . | fromYaml).spec }}
{{- $needs := or $spec.imagePullSecrets $spec.priorityClassName (toJson $spec.containers | contains `KeyRef":`) }}
{{- range $spec.volumes }}
  {{- $needs = or $needs (not (has .name (list "token-issuer-trust" "token-issuer-api-server"))) }}
{{- end }}
{{- /* A parent chart may be about to make what the pod needs, and does so only after the hook. */}}
{{- if or (first .).Chart.IsRoot (not $needs) }}pre-install,{{ end }}pre-upgrade,pre-rollback
{{- end }}

{{/* A URL that the running release, or a denial, takes for the cluster's, while the values leave its name to the default. */}}
{{- define "token-issuer-proxy.assumedUrl" -}}
{{- if and (include "token-issuer-proxy.clusterIssuer" .) (not .Values.callers.kubernetes.issuer) }}
  {{- $url := include "token-issuer-proxy.usualUrl" . }}
  {{- if not (list .Values.callers.deny .Values.callers.revoked | toJson | contains (quote $url)) }}{{ $url = "" }}{{ end }}
  {{- $running := lookup "v1" "ConfigMap" (include "token-issuer-proxy.namespace" .) (include "token-issuer-proxy.fullname" .) }}
  {{- with (get ($running.data | default dict) "trust.json" | fromJson).issuers }}
    {{- if eq (toString (first .).bearer_token_file) "/run/token-issuer-api-server/token" }}{{ $url = (first .).url }}{{ end }}
  {{- end }}
  {{- $url }}
{{- end }}
{{- end }}

{{/*
The trust file that the hook loads. If that URL is not the cluster's, in-cluster would wake rules that admitted nobody,
and the denial would miss. Only a pod can tell, so the hook's copy gets an entry that loads only if the URL is an issuer.
*/}}
{{- define "token-issuer-proxy.preflightTrust" -}}
{{- $context := . }}
{{- with include "token-issuer-proxy.assumedUrl" . }}
  {{- $values := deepCopy $.Values }}
  {{- $_ := set $values.callers "deny" (append ($values.callers.deny | default list) (dict "issuer" . "claims" (dict "sub" "-"))) }}
  {{- $context = set (omit $ "Values") "Values" $values }}
{{- end }}
{{- include "token-issuer-proxy.trust" $context }}
{{- end }}

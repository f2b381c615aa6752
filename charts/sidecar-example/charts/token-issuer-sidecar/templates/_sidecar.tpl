{{/*
Call each of these with this chart's own context, such as .Subcharts.tokenIssuer.
A false `condition` removes that context and these templates, so a parent that has one calls them inside `with`.
*/}}

{{/* Under a parent with no `condition`, enabled=false makes the others render nothing. */}}
{{- define "token-issuer-sidecar.enabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{/* Where the pod's other containers reach the proxy. */}}
{{- define "token-issuer-sidecar.url" -}}
{{- $serves := kindIs "bool" .Values.serveTokens | ternary .Values.serveTokens (not (include "token-issuer-sidecar.relays" .)) }}
{{- if and (include "token-issuer-sidecar.enabled" .) $serves -}}
http://127.0.0.1:{{ .Values.port }}
{{- end }}
{{- end }}

{{/* Where the token files are, in the sidecar and in each container that has the mount below. */}}
{{- define "token-issuer-sidecar.directory" -}}
/run/token-issuer
{{- end }}

{{/* Entries for the application's volumeMounts. Read-only, since any user could replace a file in an emptyDir. */}}
{{- define "token-issuer-sidecar.volumeMounts" -}}
{{- if and (include "token-issuer-sidecar.enabled" .) .Values.tokenFiles -}}
- {name: token-issuer, mountPath: {{ include "token-issuer-sidecar.directory" . }}, readOnly: true}
{{- end }}
{{- end }}

{{/* Is not empty if the sidecar has tokens to renew. */}}
{{- define "token-issuer-sidecar.keepsTokens" -}}
{{ if or .Values.tokenFiles .Values.forwards (include "token-issuer-sidecar.tokenUrl" .) }}true{{ end }}
{{- end }}

{{/* Entries for the pod's initContainers. */}}
{{- define "token-issuer-sidecar.initContainers" -}}
{{- if include "token-issuer-sidecar.enabled" . }}
{{- /* Without a cluster, some builds of Helm say v1.20.0 for "unknown". */}}
{{- if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version | and (ne .Capabilities.KubeVersion.Version "v1.20.0") }}
  {{- fail (printf "The sidecar needs Kubernetes 1.29, and on %s its pod would never start: upgrade the cluster, or have the application ask the chart token-issuer-proxy. Without a cluster, pass --kube-version." .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- if and (include "token-issuer-sidecar.url" .) (eq (int .Values.port) (int .Values.probePort)) }}
  {{- fail "Tokens and probes need a port each: set probePort to something other than port." }}
{{- end }}
{{- include "token-issuer-sidecar.checkIssuer" . }}
{{- include "token-issuer-sidecar.checkFiles" . }}
{{- include "token-issuer-sidecar.checkTraffic" . }}
{{- $settings := include "token-issuer-sidecar.settings" . | fromYaml }}
{{- $env := include "token-issuer-sidecar.guardEnv" . | fromYamlArray }}
{{- $volumes := include "token-issuer-sidecar.ownVolumes" . | fromYamlArray -}}
- {{ include "token-issuer.container" (dict "root" . "settings" $settings "probePort" .Values.probePort "readiness" (include "token-issuer-sidecar.readiness" .) "env" $env "volumes" $volumes) | indent 2 | trim }}
  {{- include "token-issuer-sidecar.notes" . | include "token-issuer.asComments" | replace "\n" "\n  " }}
  # A native sidecar: it starts before the application and is stopped only after it.
  restartPolicy: Always
  # Waits for the listener alone. A probe that waited for a dependency would restart the sidecar.
  startupProbe:
    httpGet: {path: /livez, port: {{ .Values.probePort }}}
    periodSeconds: 1
    failureThreshold: 60
  {{- if include "token-issuer-sidecar.keepsTokens" . }}
  ports:
    - {name: token-probes, containerPort: {{ .Values.probePort }}, protocol: TCP}
  {{- end }}
{{- if kindIs "bool" .Values.holdApplication | ternary .Values.holdApplication .Values.tokenFiles }}
- name: token-issuer-wait
  {{- include "token-issuer.image" . | nindent 2 }}
  args: [probe, --wait]
  env:
    - {name: PROBE_ADDR, value: "127.0.0.1:{{ .Values.probePort }}"}
{{- end }}
{{- end }}
{{- end }}

{{/* Entries for the pod's volumes. */}}
{{- define "token-issuer-sidecar.volumes" -}}
{{- if include "token-issuer-sidecar.enabled" . -}}
{{ include "token-issuer.volumes" (dict "root" . "volumes" (include "token-issuer-sidecar.ownVolumes" . | fromYamlArray)) }}
{{- end }}
{{- end }}

{{/* Entries for the pod's annotations; there are none without issuer.ca or a Vault Agent, which exclude each other. */}}
{{- define "token-issuer-sidecar.annotations" -}}
{{- if include "token-issuer-sidecar.enabled" . }}
{{- /* A library makes no ConfigMap. The kubelet turns this into a file, and a new CA rolls the pods. */}}
{{- if (.Values.issuer).ca -}}
token-issuer-sidecar/ca: {{ include "token-issuer-sidecar.ca" . | toJson }}
{{- end }}
{{- with include "token-issuer.agentAnnotations" . -}}
{{ . }}
# The proxy needs the agent's token before it starts, and an agent placed last would wait behind it.
vault.hashicorp.com/agent-init-first: "true"
{{- /* Only its owner and group may read the agent's token file. The image's user is 1000. */}}
{{- with ($.Values.securityContext).runAsUser | default (include "token-issuer.onOpenShift" $ | empty | ternary 1000 0) }}
vault.hashicorp.com/agent-run-as-user: {{ int . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Lines for NOTES.txt: a warning for each value that has no effect. */}}
{{- define "token-issuer-sidecar.notes" -}}
{{- if include "token-issuer-sidecar.enabled" . }}
{{- include "token-issuer.warnings" . }}
{{- if and (regexMatch `^https://[^/]+\.svc(\.cluster\.local\.?)?[:/]` (include "token-issuer-sidecar.tokenUrl" .)) (not (include "token-issuer-sidecar.hasCa" .)) }}
WARNING: no public CA vouches for a Service: set issuer.ca to the issuer's /ca.pem, as its notes show.
{{- end }}
{{- if not (include "token-issuer-sidecar.url" .) }}
  {{- include "token-issuer.unused" (list . "with serveTokens=false" (dict "port" 8180)) }}
{{- end }}
{{- if not (include "token-issuer-sidecar.readiness" .) }}
  {{- $default := dict "periodSeconds" 2 "timeoutSeconds" 2 "failureThreshold" 3 }}
  {{- include "token-issuer.unused" (list . "without gateReadiness=true" (dict "readinessProbe" $default)) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The proxy's container, as both token-issuer-proxy and token-issuer-sidecar define it.
scripts/chart-copies copies this file from the first to the second, so it may read only the values that both have.
Any value may be absent: `helm upgrade --reuse-values` keeps the old chart's defaults in place of values.yaml.
*/}}

{{/*
Writes any value as one line. Values go through this or `quote`, never toYaml, which leaves Unicode's line breaks
as they are: `indent` does not know them, so the text after one would be read as YAML.
*/}}
{{- define "token-issuer.json" -}}
{{ toJson . | include "token-issuer.escape" }}
{{- end }}

{{/* Escapes, in JSON, the characters that YAML takes for a line break or forbids. */}}
{{- define "token-issuer.escape" -}}
{{- $json := . }}
{{- range regexFindAll `[\x{7f}-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]` . -1 | uniq }}
  {{- $json = replace . (printf "%+q" . | trimAll `"` | replace `\x` `\u00`) $json }}
{{- end }}
{{- $json }}
{{- end }}

{{/* The image's whole name. */}}
{{- define "token-issuer.imageName" -}}
{{- with .Values.image }}
{{- if not (has (kindOf .tag) (list "string" "invalid")) }}
  {{- fail "image.tag was read as a number, which may have changed it: put it in quotes, or use --set-string." }}
{{- end }}
{{- $tag := .tag | default (empty .digest | ternary $.Chart.AppVersion "") }}
{{- $name := .repository }}
{{- if regexMatch "^@?sha(256|512):" $tag }}
  {{- $name = print $name "@" (trimPrefix "@" $tag) }}
{{- else if $tag }}
  {{- $name = print $name ":" $tag }}
{{- end }}
{{- with .digest }}{{ $name = print $name "@" . }}{{ end }}
{{- if not (regexMatch `^(([\w.-]+|\[[\w:]+\])(:\d+)?/)?[a-z0-9][a-z0-9_./-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64}|@sha512:[0-9a-f]{128})?$` $name) }}
  {{- fail (printf "%q is not an image's name: set image.repository to REGISTRY/PATH in lower case, image.tag to letters, digits and ._- alone, and any digest in image.digest, as sha256: and 64 hex digits." $name) }}
{{- end }}
{{- $name }}
{{- end }}
{{- end }}

{{/* Is not empty on OpenShift, which gives each pod a UID, and refuses any other. */}}
{{- define "token-issuer.onOpenShift" -}}
{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}

{{/* What every container made from the image has. */}}
{{- define "token-issuer.image" -}}
image: {{ include "token-issuer.imageName" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
# The cause of a fatal error is the last line of the log.
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{ include "token-issuer.json" .Values.securityContext }}
resources: {{ include "token-issuer.json" .Values.resources }}
{{- end }}

{{/*
Takes a dict:
  root       the chart's context
  settings   the settings that only this chart knows
  managed    whether the proxy manages its own keys, which a sidecar never does
  probePort  the port of the probe listener
  readiness  the path of the readiness probe, if the pod's readiness follows the proxy's
  env        optional: entries of `env` that the kubelet fills in
  volumes    the volumes that only this chart knows, to be mounted like those of ownVolumes
*/}}
{{- define "token-issuer.container" -}}
{{- $values := .root.Values -}}
{{- include "token-issuer.check" . -}}
{{- $settings := include "token-issuer.settings" .root | fromYaml | merge .settings -}}
{{- $_ := set $settings "PROBE_ADDR" (printf ":%v" .probePort) -}}
name: token-issuer-proxy
{{ include "token-issuer.image" .root }}
env:
  {{- range $name, $value := $settings }}
  {{- if $value }}
  - name: {{ $name }}
    {{- /* The kubelet would expand $(NAME), and turns $$ back into $. */}}
    value: {{ toString $value | replace "$" "$$" | include "token-issuer.json" }}
  {{- end }}
  {{- end }}
  {{- range .env }}
  {{- $_ := set $settings .name true }}
  - {{ include "token-issuer.json" . }}
  {{- end }}
  {{- range $values.extraEnv }}
  {{- if get $settings .name }}
  {{- fail (printf "The chart already sets %s: remove it from extraEnv and set the chart's own value instead." .name) }}
  {{- end }}
  - {{ include "token-issuer.json" . }}
  {{- end }}
livenessProbe:
  httpGet: {path: /livez, port: {{ .probePort }}}
  {{- range $name, $value := $values.livenessProbe }}
  {{ $name }}: {{ int $value }}
  {{- end }}
{{- if .readiness }}
readinessProbe:
  httpGet: {path: {{ quote .readiness }}, port: {{ .probePort }}}
  {{- range $name, $value := $values.readinessProbe }}
  {{ $name }}: {{ int $value }}
  {{- end }}
{{- end }}
volumeMounts:
  {{- range concat (include "token-issuer.ownVolumes" .root | fromYamlArray) .volumes }}
  - {name: {{ .name }}, mountPath: /run/{{ .name }}, readOnly: {{ not (hasKey . "emptyDir") }}}
  {{- end }}
  {{- range $values.extraVolumeMounts }}
  - {{ include "token-issuer.json" . }}
  {{- end }}
{{- end }}

{{- define "token-issuer.settings" -}}
{{- with .Values -}}
SERVICE_METADATA_URL: {{ quote .metadata.url }}
SERVICE_METADATA_SELECT: {{ quote .metadata.select }}
{{- if .signer.key.secretName }}
SIGNING_KEY_FILE: /run/token-issuer-keys/keys.pem
{{- end }}
TRANSIT_KEY: {{ quote .signer.transit.key }}
TRANSIT_MOUNT: {{ quote .signer.transit.mount }}
TRANSIT_PUBLISH_AHEAD: {{ .signer.transit.publishAhead | default "" | quote }}
SIGN_PATH: {{ quote .signer.plugin.signPath }}
ROLE: {{ quote .signer.plugin.role }}
VAULT_ADDR: {{ quote .vault.address }}
VAULT_NAMESPACE: {{ quote .vault.namespace }}
{{- if .vault.caSecretName }}
VAULT_CACERT: /run/token-issuer-vault-ca/ca.crt
{{- end }}
{{- if .vault.login.role }}
VAULT_AUTH_ROLE: {{ quote .vault.login.role }}
VAULT_AUTH_MOUNT: {{ quote .vault.login.mount }}
VAULT_AUTH_JWT_FILE: /run/token-issuer-vault-login/token
{{- end }}
TOKEN_ISSUER: {{ quote .token.issuer }}
TOKEN_AUDIENCE: {{ join "," .token.audiences | quote }}
TOKEN_PROFILE: {{ .token.profile | default "" | quote }}
TOKEN_SUBJECT: {{ quote .token.subject }}
TOKEN_SCOPES: {{ join "," .token.scopes | quote }}
TOKEN_TTL: {{ quote .token.ttl }}
{{- /* `int` would turn null into 0, which switches the limit off. */}}
{{- range $name, $value := dict "RATE_LIMIT" .rateLimit "MAX_CONNECTIONS" .maxConnections }}
{{ $name }}: {{ kindIs "invalid" $value | ternary "" (int $value) | quote }}
{{- end }}
RETRY_STATUSES: {{ join "," .retryStatuses | quote }}
WAIT_FOR: {{ join "," .waitFor | quote }}
LOG_LEVEL: {{ quote .logLevel }}
{{- end }}
{{- end }}

{{/* Takes a volume's name, a Secret's name, which may be unset, and the one key to mount. */}}
{{- define "token-issuer.secretVolume" -}}
{{- if index . 1 }}
- name: {{ first . }}
  secret:
    secretName: {{ index . 1 | quote }}
    items: [{key: {{ last . }}, path: {{ last . }}}]
{{- end }}
{{- end }}

{{/* Each is mounted whole at /run/NAME: a subPath mount would never see an update. */}}
{{- define "token-issuer.ownVolumes" -}}
{{- with .Values.signer.key }}
{{- if .secretName }}
- name: token-issuer-keys
  secret:
    secretName: {{ quote .secretName }}
    items: [{key: {{ quote .secretKey }}, path: keys.pem}]
{{- end }}
{{- end }}
{{- include "token-issuer.secretVolume" (list "token-issuer-vault-ca" .Values.vault.caSecretName "ca.crt") }}
{{- if or .Values.vault.login.role .Values.vault.agent.role }}
- name: token-issuer-vault-login
  projected:
    sources:
      - serviceAccountToken:
          path: token
          expirationSeconds: 3600
          {{- with .Values.vault.audience }}
          audience: {{ quote . }}
          {{- end }}
{{- end }}
{{- end }}

{{/* Takes root and volumes, as the container does. */}}
{{- define "token-issuer.volumes" -}}
{{- range $index, $volume := concat (include "token-issuer.ownVolumes" .root | fromYamlArray) .volumes (.root.Values.extraVolumes | default list) }}
{{- if $index }}{{ "\n" }}{{ end -}}
- {{ include "token-issuer.json" $volume }}
{{- end }}
{{- end }}

{{- define "token-issuer.agentAnnotations" -}}
{{- with .Values.vault.agent }}
{{- if .role -}}
vault.hashicorp.com/agent-inject: "true"
vault.hashicorp.com/agent-inject-token: "true"
vault.hashicorp.com/role: {{ quote .role }}
vault.hashicorp.com/auth-path: {{ quote .authPath }}
vault.hashicorp.com/agent-service-account-token-volume-name: token-issuer-vault-login
{{- with $.Values.vault.namespace }}
vault.hashicorp.com/namespace: {{ quote . }}
{{- end }}
{{- with $.Values.vault.caSecretName }}
vault.hashicorp.com/tls-secret: {{ quote . }}
vault.hashicorp.com/ca-cert: /vault/tls/ca.crt
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The proxy's container, as both token-issuer-proxy and token-issuer-sidecar define it.
The sidecar chart links to this file, so it may read only the values that the two have in common.
*/}}

{{/* What every container made from the image has. */}}
{{- define "token-issuer.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
# The cause of a fatal error is the last line of the log.
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/*
Takes a dict:
  root       the chart's context
  settings   the settings that only this chart knows
  probePort  the port of the probe listener
  readiness  whether the pod's readiness follows the proxy's
  volumes    the volumes that only this chart knows, to be mounted like those of ownVolumes
*/}}
{{- define "token-issuer.container" -}}
{{- $values := .root.Values -}}
{{- include "token-issuer.check" .root -}}
{{- $settings := include "token-issuer.settings" .root | fromYaml | merge .settings -}}
{{- $_ := set $settings "PROBE_ADDR" (printf ":%v" .probePort) -}}
name: token-issuer-proxy
{{ include "token-issuer.image" .root }}
env:
  {{- range $name, $value := $settings }}
  {{- if $value }}
  - name: {{ $name }}
    value: {{ quote $value }}
  {{- end }}
  {{- end }}
  {{- range $values.extraEnv }}
  {{- if get $settings .name }}
  {{- fail (printf "The chart already sets %s: remove it from extraEnv and set the chart's own value instead." .name) }}
  {{- end }}
  - {{ toYaml . | indent 4 | trim }}
  {{- end }}
livenessProbe:
  httpGet: {path: /livez, port: {{ .probePort }}}
  {{- toYaml $values.livenessProbe | nindent 2 }}
{{- if .readiness }}
readinessProbe:
  httpGet: {path: /readyz, port: {{ .probePort }}}
  {{- toYaml $values.readinessProbe | nindent 2 }}
{{- end }}
volumeMounts:
  {{- range concat (include "token-issuer.ownVolumes" .root | fromYamlArray) .volumes }}
  - {name: {{ .name }}, mountPath: /run/{{ .name }}, readOnly: true}
  {{- end }}
  {{- range $values.extraVolumeMounts }}
  - {{ toYaml . | indent 4 | trim }}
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
TOKEN_SUBJECT: {{ quote .token.subject }}
TOKEN_SCOPES: {{ join "," .token.scopes | quote }}
TOKEN_TTL: {{ quote .token.ttl }}
{{- /* `int` would turn null into 0, which switches the limit off. */}}
{{- range $name, $value := dict "RATE_LIMIT" .rateLimit "MAX_CONNECTIONS" .maxConnections }}
{{ $name }}: {{ kindIs "invalid" $value | ternary "" (int $value) | quote }}
{{- end }}
LOG_LEVEL: {{ quote .logLevel }}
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
{{- with .Values.vault.caSecretName }}
- name: token-issuer-vault-ca
  secret:
    secretName: {{ quote . }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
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
{{- with concat (include "token-issuer.ownVolumes" .root | fromYamlArray) .volumes .root.Values.extraVolumes }}
{{- toYaml . }}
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

{{/* Is not empty if extraEnv has the setting. Takes a list: the values, and the setting's name. */}}
{{- define "token-issuer.inExtraEnv" -}}
{{- range (first .).extraEnv }}{{ if eq .name (last $) }}true{{ end }}{{ end }}
{{- end }}

{{- define "token-issuer.check" -}}
{{- with .Values }}
{{- $metadataInEnv := or (include "token-issuer.inExtraEnv" (list . "SERVICE_METADATA_FILE")) (include "token-issuer.inExtraEnv" (list . "SERVICE_METADATA_URL")) }}
{{- if not (or .metadata.url $metadataInEnv) }}
  {{- fail "Set metadata.url to the list of services, such as http://api-keys:8080/v1/services." }}
{{- end }}
{{- if and .metadata.url $metadataInEnv }}
  {{- fail "The metadata has two sources: clear metadata.url, or remove the other from extraEnv." }}
{{- end }}
{{- if ne 1 (list .signer.key.secretName .signer.transit.key .signer.plugin.signPath | compact | len) }}
  {{- fail "Set exactly one signer: signer.key.secretName, signer.transit.key or signer.plugin.signPath." }}
{{- end }}
{{- if and .signer.transit.mount (not .signer.transit.key) }}
  {{- fail "signer.transit.mount belongs to the Transit signer: clear it, or set signer.transit.key." }}
{{- end }}
{{- if and .vault.login.mount (not .vault.login.role) }}
  {{- fail "vault.login.mount belongs to the proxy's own login: clear it, or set vault.login.role." }}
{{- end }}
{{- if and .signer.plugin.role (not .signer.plugin.signPath) }}
  {{- fail "signer.plugin.role belongs to the plugin signer: clear it, or set signer.plugin.signPath." }}
{{- end }}
{{- if and .signer.plugin.signPath (or .token.issuer .token.subject .token.scopes .token.ttl) }}
  {{- fail "The plugin's role in Vault decides what a token says: clear the values under token." }}
{{- end }}
{{- if .signer.key.secretName }}
  {{- if or .vault.address .vault.caSecretName .vault.namespace .vault.login.role .vault.agent.role }}
    {{- fail "The key signer does not use Vault: clear the values under vault, or choose another signer." }}
  {{- end }}
{{- else }}
  {{- if not .vault.address }}
    {{- fail "This signer is in Vault: set vault.address." }}
  {{- end }}
  {{- if ne 1 (list .vault.login.role .vault.agent.role (include "token-issuer.inExtraEnv" (list . "VAULT_TOKEN_FILE")) | compact | len) }}
    {{- fail "Set exactly one source of a Vault token: vault.login.role, vault.agent.role, or VAULT_TOKEN_FILE in extraEnv." }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

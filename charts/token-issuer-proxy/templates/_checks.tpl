{{/* Checks of the values that both charts have. scripts/chart-copies copies this file from token-issuer-proxy. */}}

{{/* Is not empty if extraEnv has the setting. Takes a list: the values, and the setting's name. */}}
{{- define "token-issuer.inExtraEnv" -}}
{{- range (first .).extraEnv }}{{ if eq .name (last $) }}true{{ end }}{{ end }}
{{- end }}

{{/* Is not empty if extraEnv says what tokens are for. Takes the values. */}}
{{- define "token-issuer.metadataInEnv" -}}
{{- range list "SERVICE_METADATA_FILE" "SERVICE_METADATA_URL" "TOKEN_AUDIENCE" }}{{ include "token-issuer.inExtraEnv" (list $ .) }}{{ end }}
{{- end }}

{{/* Takes root and managed, as the container does. */}}
{{- define "token-issuer.check" -}}
{{- with .root.Values }}
{{- $metadataInEnv := include "token-issuer.metadataInEnv" . }}
{{- /* Only the sidecar has these, and its _keyless.tpl checks them. */}}
{{- $keyless := or (.issuer).url (.issuer).tokenUrl }}
{{- if not (or .metadata.url .token.audiences $metadataInEnv $keyless (and $.managed (not .metadata.select))) }}
  {{- fail "Set metadata.url to the list of services, such as http://api-keys:8080/v1/services, or name the audiences in token.audiences." }}
{{- end }}
{{- if and .token.audiences (or .metadata.url .metadata.select $metadataInEnv) }}
  {{- fail "token.audiences stands in for the list of services: clear it, or clear the values under metadata and any other source in extraEnv." }}
{{- end }}
{{- if and .metadata.url $metadataInEnv }}
  {{- fail "The metadata has two sources: clear metadata.url, or remove the other from extraEnv." }}
{{- end }}
{{- if ne 1 (list .signer.key.secretName .signer.transit.key .signer.plugin.signPath $keyless $.managed | compact | len) }}
  {{- fail "Set exactly one signer: signer.key.secretName, signer.transit.key or signer.plugin.signPath." }}
{{- end }}
{{- if and .signer.transit.mount (not .signer.transit.key) }}
  {{- fail "signer.transit.mount belongs to the Transit signer: clear it, or set signer.transit.key." }}
{{- end }}
{{- if and .signer.transit.publishAhead (not .signer.transit.key) }}
  {{- fail "signer.transit.publishAhead belongs to the Transit signer: clear it, or set signer.transit.key." }}
{{- end }}
{{- if and .vault.login.mount (not .vault.login.role) }}
  {{- fail "vault.login.mount belongs to the proxy's own login: clear it, or set vault.login.role." }}
{{- end }}
{{- if and .signer.plugin.role (not .signer.plugin.signPath) }}
  {{- fail "signer.plugin.role belongs to the plugin signer: clear it, or set signer.plugin.signPath." }}
{{- end }}
{{- if and .signer.plugin.signPath (or .token.issuer .token.subject .token.scopes .token.ttl .token.profile) }}
  {{- fail "The plugin's role in Vault decides what a token says: clear the values under token." }}
{{- end }}
{{- if .signer.key.secretName }}
  {{- if or .vault.address .vault.caSecretName .vault.namespace .vault.login.role .vault.agent.role }}
    {{- fail "The key signer does not use Vault: clear the values under vault, or choose another signer." }}
  {{- end }}
{{- else if $.managed }}
  {{- if or .vault.address .vault.caSecretName .vault.namespace .vault.login.role .vault.agent.role }}
    {{- fail "Managed keys do not use Vault: set signer.transit.key or signer.plugin.signPath, or clear the values under vault." }}
  {{- end }}
{{- else if not $keyless }}
  {{- if not .vault.address }}
    {{- fail "This signer is in Vault: set vault.address." }}
  {{- end }}
  {{- $sources := list .vault.login.role .vault.agent.role (include "token-issuer.inExtraEnv" (list . "VAULT_TOKEN_FILE")) | compact }}
  {{- if or (gt (len $sources) 1) (not (or $sources (include "token-issuer.inExtraEnv" (list . "VAULT_TOKEN")))) }}
    {{- fail "Set exactly one source of a Vault token: vault.login.role, vault.agent.role, or VAULT_TOKEN_FILE or VAULT_TOKEN in extraEnv." }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Warnings, one a line, of values that are harmless but may not work. Releases have stored such values, so they must
render. A new value that needs another belongs in token-issuer.check instead.
*/}}
{{- define "token-issuer.warnings" -}}
{{- with .Values }}
{{- include "token-issuer.shortName" (list "image.repository" .image.repository) }}
{{- if include "token-issuer.inExtraEnv" (list . "TOKEN_FILE") }}
WARNING: TOKEN_FILE in extraEnv has mode 0600. If another user reads it, use TOKEN_FILES with a mode.
{{- end }}
{{- if not .signer.key.secretName }}
  {{- include "token-issuer.unused" (list $ "without signer.key.secretName" (dict "signer.key.secretKey" "keys.pem")) }}
{{- end }}
{{- if not .vault.agent.role }}
  {{- include "token-issuer.unused" (list $ "without vault.agent.role" (dict "vault.agent.authPath" "auth/kubernetes")) }}
{{- end }}
{{- if not (or .vault.login.role .vault.agent.role) }}
  {{- include "token-issuer.unused" (list $ "without vault.login.role or vault.agent.role" (dict "vault.audience" "")) }}
{{- end }}
{{- if and (or .vault.login.role .vault.agent.role) (include "token-issuer.inExtraEnv" (list . "VAULT_TOKEN")) }}
WARNING: VAULT_TOKEN in extraEnv has no effect beside vault.{{ .vault.login.role | empty | ternary "agent" "login" }}.role.
{{- end }}
{{- if and (hasPrefix "http://" (toString .vault.address)) (not .vault.agent.role) }}
  {{- include "token-issuer.unused" (list $ "while vault.address is not https" (dict "vault.caSecretName" "")) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Warns of each value that is neither empty nor its default. Takes a list: the chart's context, the end of the sentence,
and a dict from each value's path to its default, since a template cannot read values.yaml.
*/}}
{{- define "token-issuer.unused" -}}
{{- range $path, $default := last . }}
  {{- $value := (first $).Values }}
  {{- range splitList "." $path }}{{ $value = index ($value | default dict) . }}{{ end }}
  {{- if and $value (ne (toJson $value) (toJson $default)) }}
WARNING: {{ $path }} has no effect {{ index $ 1 }}.
  {{- end }}
{{- end }}
{{- end }}

{{/* Only the node knows which registry a short name means. Takes a list: the value's path, and the image. */}}
{{- define "token-issuer.shortName" -}}
{{- if not (regexMatch "^(localhost|[^/]*[.:][^/]*)/" (last .)) }}
WARNING: {{ first . }} names no registry, and CRI-O may refuse to guess: start it with one, such as docker.io/.
{{- end }}
{{- end }}

{{/* Turns warnings into comments of a manifest, since `helm template` shows no notes. */}}
{{- define "token-issuer.asComments" -}}
{{- range splitList "\n" . | compact }}
# {{ . }}
{{- end }}
{{- end }}

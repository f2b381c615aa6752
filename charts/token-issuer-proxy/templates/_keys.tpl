{{/* Managed keys. The values under managedKeys may be absent, as _container.tpl explains. */}}

{{/*
Is not empty if no signer is named. Version 0.1.0 refused that, so a default that depends on it changes no stored release.
*/}}
{{- define "token-issuer-proxy.managed" -}}
{{- with .Values.signer }}{{ if not (or .key.secretName .transit.key .plugin.signPath) }}true{{ end }}{{ end }}
{{- end }}

{{/* Is not empty if the pods keep keys or a CA in a Secret. */}}
{{- define "token-issuer-proxy.hasRole" -}}
{{ or (include "token-issuer-proxy.managed" .) (include "token-issuer-proxy.secure" .) }}
{{- end }}

{{- define "token-issuer-proxy.keyStore" -}}
{{ include "token-issuer-proxy.fullname" . }}-keys
{{- end }}

{{/* Turns a duration such as 1h30m into seconds. */}}
{{- define "token-issuer-proxy.seconds" -}}
{{- $units := dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 }}
{{- $sum := 0.0 }}
{{- range regexFindAll "[0-9.]+(ms|s|m|h)" (lower . | nospace) -1 }}
  {{- $sum = addf $sum (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) }}
{{- end }}
{{- $sum }}
{{- end }}

{{- define "token-issuer-proxy.checkKeys" -}}
{{- $keys := .Values.managedKeys | default dict }}
{{- if and ($keys.import).secretKey (not $keys.import.secretName) }}
  {{- fail "managedKeys.import.secretKey names an entry of a Secret: clear it, or set managedKeys.import.secretName." }}
{{- end }}
{{- if and (include "token-issuer-proxy.secure" .) (has (include "token-issuer-proxy.caStore" .) (list .Values.signer.key.secretName .Values.tls.secretName .Values.vault.caSecretName)) }}
  {{- fail (printf "The chart keeps its CA in the Secret %s: copy yours to another name, and use the copy." (include "token-issuer-proxy.caStore" .)) }}
{{- end }}
{{- if not (include "token-issuer-proxy.managed" .) }}
  {{- if or $keys.rotation $keys.algorithm ($keys.import).secretName }}
    {{- fail "Managed keys are used only when no signer is named: clear the values under managedKeys, or those under signer." }}
  {{- end }}
{{- else }}
  {{- if eq (include "token-issuer-proxy.serviceAccount" .) "default" }}
    {{- fail "Every pod that runs as the account \"default\" could read the keys: set serviceAccount.name to another." }}
  {{- end }}
  {{- if has (toString ($keys.import).secretName) (list (include "token-issuer-proxy.keyStore" .) (include "token-issuer-proxy.caStore" .)) }}
    {{- fail "The chart keeps its own keys in the Secret of that name: copy yours, and set managedKeys.import.secretName to the copy." }}
  {{- end }}
  {{- /* An upgrade that forgot --reuse-values must not replace a signer, and so fail every token in use. */}}
  {{- if and .Release.IsUpgrade (not (or $keys.rotation $keys.algorithm ($keys.import).secretName)) }}
    {{- $running := lookup "apps/v1" "Deployment" (include "token-issuer-proxy.namespace" .) (include "token-issuer-proxy.fullname" .) }}
    {{- if and $running (not (toJson $running.spec | contains (quote "KEY_STORE"))) }}
      {{- fail "This upgrade would replace the release's signer with new keys: add --reuse-values to keep it. To move to managed keys, set managedKeys.import.secretName, or managedKeys.algorithm=ES256 to start afresh." }}
    {{- end }}
  {{- end }}
  {{- /* Said here, since the message can then name the chart's values. */}}
  {{- $period := $keys.rotation | default "168h" }}
  {{- $lifetimes := list (.Values.token.ttl | default "1h") }}
  {{- range .Values.callers.rules }}{{ $lifetimes = append $lifetimes .ttl }}{{ end }}
  {{- range compact $lifetimes }}
    {{- if gt (include "token-issuer-proxy.seconds" . | float64) (include "token-issuer-proxy.seconds" $period | float64) }}
      {{- include "token-issuer-proxy.refuse" (list $ (printf "A token of %s would outlive its key: shorten token.ttl and each rule's ttl to %s, or raise managedKeys.rotation." . $period)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

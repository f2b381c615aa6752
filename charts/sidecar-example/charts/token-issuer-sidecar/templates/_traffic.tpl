{{/* The values under `guard` and `forwards`. Both may be absent, as _container.tpl explains. */}}

{{/* Is not empty if the sidecar relays requests. */}}
{{- define "token-issuer-sidecar.relays" -}}
{{ if or (.Values.guard).service .Values.forwards }}true{{ end }}
{{- end }}

{{/* Is not empty if the sidecar asks for, or checks, the tokens of a service. */}}
{{- define "token-issuer-sidecar.usesServices" -}}
{{- if (.Values.guard).service }}true{{ end }}
{{- range .Values.forwards }}{{ if .service }}true{{ end }}{{ end }}
{{- range concat (.Values.tokenFiles | default list) (list .Values.token) }}
  {{- range .audiences }}{{ if hasPrefix "svc://" . }}true{{ end }}{{ end }}
{{- end }}
{{- end }}

{{- define "token-issuer-sidecar.checkTraffic" -}}
{{- $ports := dict (toString (int .Values.probePort)) "probePort" }}
{{- if include "token-issuer-sidecar.url" . }}{{ $_ := set $ports (toString (int .Values.port)) "port" }}{{ end }}
{{- $listeners := list }}
{{- with .Values.guard }}
  {{- if .service }}
    {{- if not (and ($.Values.issuer).url (include "token-issuer-sidecar.showsIdentity" $)) }}
      {{- fail "A guard shows the pod's token to our own issuer: set issuer.url, with no client secret in its place." }}
    {{- end }}
    {{- if not .port }}{{ fail "Set guard.port to the port at which the application listens on loopback." }}{{ end }}
    {{- $listeners = append $listeners (list "guard.port" .port) }}
  {{- else }}
    {{- range $name, $value := . }}
      {{- if $value }}{{ fail (printf "Nothing would be guarded: set guard.service, or clear guard.%s." $name) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $index, $forward := .Values.forwards }}
  {{- $name := printf "forwards[%d]" $index }}
  {{- $listeners = append $listeners (list (print $name ".port") .port) }}
  {{- if and .service (not ($.Values.issuer).url) }}
    {{- fail (printf "%s names a service, whose tokens only our own issuer gives: set issuer.url." $name) }}
  {{- end }}
  {{- if and .service (or .scopes .audiences .caFile) }}
    {{- fail (printf "The service decides the token and the CA of %s: clear its scopes, audiences and caFile." $name) }}
  {{- end }}
  {{- if and $.Values.signer.plugin.signPath (or .scopes .audiences) }}
    {{- fail (printf "The plugin's role in Vault decides what a token says: clear scopes and audiences in %s." $name) }}
  {{- end }}
  {{- if hasPrefix "http://" .url }}
    {{- if .caFile }}{{ fail (printf "Plain http has no certificate to verify: use an https URL, or clear %s.caFile." $name) }}{{ end }}
    {{- if and (include "token-issuer-sidecar.inTheClear" .url) (not .allowHttp) }}
      {{- fail (printf "Plain http shows the token to the network: use https, or set %s.allowHttp=true." $name) }}
    {{- end }}
  {{- else if and .service (not (include "token-issuer-sidecar.hasCa" $)) }}
    {{- fail (printf "%s knows its guard by the issuer's CA: set issuer.ca to the issuer's /ca.pem." $name) }}
  {{- end }}
{{- end }}
{{- range $listeners }}
  {{- $port := last . | int | toString }}
  {{- if hasKey $ports $port }}{{ fail (printf "%s and %s are both %s: give each its own port." (get $ports $port) (first .) $port) }}{{ end }}
  {{- $_ := set $ports $port (first .) }}
{{- end }}
{{- end }}

{{- define "token-issuer-sidecar.trafficSettings" -}}
{{- with .Values.guard }}
{{- if .service }}
GUARD_SERVICE: {{ quote .service }}
GUARD_UPSTREAM: http://localhost:{{ int .port }}
GUARD_HOST: {{ .host | default "" | quote }}
GUARD_LOG: {{ .log | default "" | quote }}
{{- end }}
{{- end }}
{{- $forwards := list }}
{{- range $forward := .Values.forwards }}
  {{- $entry := pick . "url" "service" "scopes" "audiences" | merge (dict "listen" (printf "127.0.0.1:%d" (int .port))) }}
  {{- range $value, $key := dict "caFile" "ca_file" "allowHttp" "allow_http" "allowBrowsers" "allow_browsers" }}
    {{- with get $forward $value }}{{ $_ := set $entry $key . }}{{ end }}
  {{- end }}
  {{- $forwards = append $forwards $entry }}
{{- end }}
{{- with $forwards }}
FORWARDS: {{ toJson . | quote }}
{{- end }}
{{- end }}

{{/* Entries of `env` that the kubelet fills in. The proxy reads a list of either family inside one pair of brackets. */}}
{{- define "token-issuer-sidecar.guardEnv" -}}
{{- if (.Values.guard).service }}
- {name: TOKEN_ISSUER_POD_IPS, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIPs}}}
- {name: GUARD_ADDR, value: "[$(TOKEN_ISSUER_POD_IPS)]:{{ int .Values.guard.port }}"}
{{- end }}
{{- end }}

{{/* What the readiness probe asks for, or nothing. The pod's own tokens must not take its service down. */}}
{{- define "token-issuer-sidecar.readiness" -}}
{{- if .Values.gateReadiness }}/readyz
{{- else if (.Values.guard).service }}/readyz?exclude=metadata&exclude=signer&exclude=services&exclude=files
{{- end }}
{{- end }}

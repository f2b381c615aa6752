{{/* The values under `issuer` and `tokenFiles`. Both may be absent, as _container.tpl explains. */}}

{{/* With the issuer's own CA, a Service's name without a port means the other chart's secure port. */}}
{{- define "token-issuer-sidecar.issuerUrl" -}}
{{- $url := (.Values.issuer).url | default "" }}
{{- if and (.Values.issuer).ca (regexMatch `^https://[a-z0-9-]+\.[a-z0-9-]+\.svc(\.cluster\.local\.?)?/?$` (lower $url)) }}
  {{- $url = print (trimSuffix "/" $url) ":8443" }}
{{- end }}
{{- $url }}
{{- end }}

{{/* The token endpoint, or nothing if the sidecar signs by itself. */}}
{{- define "token-issuer-sidecar.tokenUrl" -}}
{{- with include "token-issuer-sidecar.issuerUrl" . }}{{ trimSuffix "/" . }}/token/exchange{{ else }}{{ (.Values.issuer).tokenUrl | default "" }}{{ end }}
{{- end }}

{{/* Is not empty if its argument is a plain http URL that leaves the pod. */}}
{{- define "token-issuer-sidecar.inTheClear" -}}
{{- if and (hasPrefix "http://" .) (not (regexMatch `^http://(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?([/?]|$)` (lower .))) }}true{{ end }}
{{- end }}

{{/* Is not empty if the values name a CA for the issuer. */}}
{{- define "token-issuer-sidecar.hasCa" -}}
{{ if or (.Values.issuer).ca (.Values.issuer).caSecretName (include "token-issuer.inExtraEnv" (list .Values "OAUTH_CA_FILE")) }}true{{ end }}
{{- end }}

{{/* The certificates in issuer.ca, written afresh, whatever pasting did to their lines. */}}
{{- define "token-issuer-sidecar.ca" -}}
{{- $text := .Values.issuer.ca }}
{{- if contains "PRIVATE KEY" $text }}
  {{- fail "issuer.ca has a private key, and is shown to all who can read the pod: give it only the certificate." }}
{{- end }}
{{- $blocks := regexFindAll `-----BEGIN CERTIFICATE-----\s*[A-Za-z0-9+/][A-Za-z0-9+/=\s]*-----END CERTIFICATE-----` $text -1 }}
{{- if or (not $blocks) (ne (len $blocks) (regexFindAll "-----BEGIN" $text -1 | len)) }}
  {{- fail "issuer.ca must be whole PEM certificates, not a path or base64: pass the issuer's /ca.pem with --set-file." }}
{{- end }}
{{- range $blocks -}}
-----BEGIN CERTIFICATE-----
{{ regexFindAll ".{1,64}" (regexReplaceAll `-----[A-Z ]+-----|\s` . "") -1 | join "\n" }}
-----END CERTIFICATE-----
{{ end }}
{{- end }}

{{/* Is not empty if the pod's token is shown. A server takes a client secret or a client assertion, never both. */}}
{{- define "token-issuer-sidecar.showsIdentity" -}}
{{- if include "token-issuer-sidecar.tokenUrl" . }}
{{- if not (and .Values.issuer.clientSecretName (eq (toString .Values.issuer.grant) "client-credentials")) }}true{{ end }}
{{- end }}
{{- end }}

{{- define "token-issuer-sidecar.checkIssuer" -}}
{{- $url := include "token-issuer-sidecar.tokenUrl" . }}
{{- with .Values }}
{{- if not $url }}
  {{- range $name, $value := .issuer }}
    {{- if $value }}{{ fail (printf "issuer.%s belongs to the keyless sidecar: clear it, or set issuer.url or issuer.tokenUrl." $name) }}{{ end }}
  {{- end }}
  {{- if not (or .signer.key.secretName .signer.transit.key .signer.plugin.signPath) }}
    {{- fail "Set issuer.url to get tokens from an issuer, or set exactly one signer: signer.key.secretName, signer.transit.key or signer.plugin.signPath." }}
  {{- end }}
{{- else }}
  {{- if and .issuer.url .issuer.tokenUrl }}
    {{- fail "Tokens come from one server: clear issuer.url or issuer.tokenUrl." }}
  {{- end }}
  {{- if regexMatch "/token(/exchange)?/?$" (.issuer.url | default "") }}
    {{- fail "The chart adds /token/exchange to issuer.url: remove the path, or set issuer.tokenUrl instead." }}
  {{- end }}
  {{- if or .signer.key.secretName .signer.transit.key .signer.plugin.signPath }}
    {{- fail "A sidecar that asks an issuer signs nothing: clear the values under signer, or those under issuer." }}
  {{- end }}
  {{- if or .vault.address .vault.caSecretName .vault.namespace .vault.login.role .vault.agent.role }}
    {{- fail "A sidecar that asks an issuer does not use Vault: clear the values under vault." }}
  {{- end }}
  {{- range $name := list "issuer" "subject" "ttl" "profile" }}
    {{- if get $.Values.token $name }}{{ fail (printf "The issuer decides what a token says: clear token.%s." $name) }}{{ end }}
  {{- end }}
  {{- if and .metadata.select (not .metadata.url) (not (include "token-issuer.inExtraEnv" (list . "SERVICE_METADATA_FILE"))) }}
    {{- fail "There is no list of services to select from: clear metadata.select, or set metadata.url." }}
  {{- end }}
  {{- if and .issuer.ca .issuer.caSecretName }}
    {{- fail "The CA comes from one place: clear issuer.ca or issuer.caSecretName." }}
  {{- end }}
  {{- if .issuer.ca }}{{ $_ := include "token-issuer-sidecar.ca" $ }}{{ end }}
  {{- if hasPrefix "https://" $url }}
    {{- if .issuer.allowHttp }}{{ fail "The issuer's URL is https: clear issuer.allowHttp." }}{{ end }}
  {{- else if or .issuer.ca .issuer.caSecretName }}
    {{- fail "Plain http has no certificate to verify: use an https URL, or clear issuer.caSecretName and issuer.ca." }}
  {{- else if and (include "token-issuer-sidecar.inTheClear" $url) (not .issuer.allowHttp) }}
    {{- fail "Plain http shows the pod's identity to the network: use https://NAME-secure.NAMESPACE.svc:8443 with issuer.ca, as the issuer's notes show, or set issuer.allowHttp=true." }}
  {{- end }}
  {{- if and .issuer.clientSecretName (not .issuer.clientId) }}
    {{- fail "A client secret needs its client: set issuer.clientId." }}
  {{- end }}
  {{- if and .issuer.clientAuth (not .issuer.clientSecretName) }}
    {{- fail "issuer.clientAuth says how a client secret is sent: clear it, or set issuer.clientSecretName." }}
  {{- end }}
  {{- if not (include "token-issuer-sidecar.showsIdentity" $) }}
    {{- if .issuer.audience }}
      {{- fail "With client-credentials the secret is shown instead of the pod's token: clear issuer.audience or issuer.clientSecretName." }}
    {{- end }}
  {{- else if and .issuer.tokenUrl (not .issuer.audience) }}
    {{- fail "Set issuer.audience to the audience that the server at issuer.tokenUrl expects in the pod's token." }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "token-issuer-sidecar.checkFiles" -}}
{{- $names := list }}
{{- range .Values.tokenFiles }}
  {{- if has .name $names }}{{ fail (printf "Two entries of tokenFiles are named %s: rename one." .name) }}{{ end }}
  {{- $names = append $names .name }}
  {{- if and $.Values.signer.plugin.signPath (or .scopes .audiences) }}
    {{- fail "The plugin's role in Vault decides what a token says: clear scopes and audiences in tokenFiles." }}
  {{- end }}
{{- end }}
{{- if not (include "token-issuer-sidecar.url" .) }}
  {{- if not (or $names (include "token-issuer-sidecar.relays" .)) }}{{ fail "Nobody could get a token: set tokenFiles or forwards, or serveTokens=true." }}{{ end }}
  {{- if and (or .Values.signer.key.secretName .Values.signer.transit.key) (not .Values.token.issuer) }}
    {{- fail "With serveTokens=false the sidecar has no URL to name as the issuer: set token.issuer." }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The settings beyond those of _container.tpl. */}}
{{- define "token-issuer-sidecar.settings" -}}
{{- $own := include "token-issuer-sidecar.url" . }}
LISTEN_ADDR: {{ trimPrefix "http://" $own | default "none" | quote }}
{{- with $url := include "token-issuer-sidecar.tokenUrl" . }}
ISSUER_URL: {{ include "token-issuer-sidecar.issuerUrl" $ | quote }}
OAUTH_TOKEN_URL: {{ $.Values.issuer.tokenUrl | default "" | quote }}
{{- if hasPrefix "http://" $url }}
OAUTH_ALLOW_HTTP: "true"
{{- end }}
{{- if include "token-issuer-sidecar.showsIdentity" $ }}
OAUTH_IDENTITY_FILE: /run/token-issuer-identity/token
{{- end }}
{{- with $.Values.issuer }}
OAUTH_GRANT: {{ .grant | default "" | quote }}
OAUTH_CLIENT_ID: {{ .clientId | default "" | quote }}
{{- if .clientSecretName }}
OAUTH_CLIENT_SECRET_FILE: /run/token-issuer-client/client-secret
OAUTH_CLIENT_AUTH: {{ .clientAuth | default "" | quote }}
{{- end }}
{{- if or .ca .caSecretName }}
OAUTH_CA_FILE: /run/token-issuer-ca/ca.crt
{{- end }}
{{- $pairs := list }}
{{- range $name, $value := .params }}{{ $pairs = append $pairs (printf "%s=%s" (urlquery $name) (urlquery $value)) }}{{ end }}
OAUTH_PARAMS: {{ join "&" $pairs | quote }}
{{- end }}
{{- else }}
{{- if not (or .Values.token.issuer .Values.signer.plugin.signPath) }}
TOKEN_ISSUER: {{ $own }}
{{- end }}
{{- end }}
{{- $files := list }}
{{- range .Values.tokenFiles }}
  {{- /* The application may run as any user. Only the containers that mount the volume can read it. */}}
  {{- $file := dict "path" (printf "%s/%s" (include "token-issuer-sidecar.directory" $) .name) "mode" (.mode | default "0644") }}
  {{- $files = append $files (merge $file (omit . "name")) }}
{{- end }}
{{- with $files }}
TOKEN_FILES: {{ toJson . | quote }}
{{- end }}
{{- include "token-issuer-sidecar.trafficSettings" . }}
{{- end }}

{{/* The volumes beyond those of _container.tpl. */}}
{{- define "token-issuer-sidecar.ownVolumes" -}}
{{- if include "token-issuer-sidecar.showsIdentity" . }}
- name: token-issuer-identity
  projected:
    sources:
      - serviceAccountToken:
          path: token
          {{- /* The default is that of the other chart's callers.kubernetes.audience. */}}
          audience: {{ .Values.issuer.audience | default "token-issuer" | quote }}
          {{- /* The issuer's tokens end with this one, and the kubelet renews a shorter one with too little left. */}}
          {{- /* A service's token must last through an outage of the issuer, so it is not cut short at all. */}}
          expirationSeconds: {{ include "token-issuer-sidecar.usesServices" . | empty | ternary 3600 21600 }}
{{- end }}
{{- include "token-issuer.secretVolume" (list "token-issuer-client" (.Values.issuer).clientSecretName "client-secret") }}
{{- include "token-issuer.secretVolume" (list "token-issuer-ca" (.Values.issuer).caSecretName "ca.crt") }}
{{- if (.Values.issuer).ca }}
- name: token-issuer-ca
  downwardAPI:
    items: [{path: ca.crt, fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['token-issuer-sidecar/ca']"}}]
{{- end }}
{{- if .Values.tokenFiles }}
- name: token-issuer
  emptyDir: {medium: Memory, sizeLimit: 4Mi}
{{- end }}
{{- end }}

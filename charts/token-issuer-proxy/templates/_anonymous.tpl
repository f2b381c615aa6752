{{/* Callers who show no token: anyone, or the holders of a client certificate. */}}

{{/* Is not empty if a client certificate is what admits them. */}}
{{- define "token-issuer-proxy.admitsCertificates" -}}
{{- if and .Values.tls.clientCASecretName (not (or .Values.callers.allowAnonymous (include "token-issuer-proxy.hasTrust" .))) }}true{{ end }}
{{- end }}

{{/* Is not empty if the values say what they get, which is otherwise an admin's token. */}}
{{- define "token-issuer-proxy.spellsOutGrant" -}}
{{- with .Values }}
{{- if or .token.scopes (.signer.plugin.role | default "" | trim) }}true{{ end }}
{{- $setting := .signer.plugin.signPath | empty | ternary "TOKEN_SCOPES" "ROLE" }}
{{- range .extraEnv }}
  {{- /* An optional reference goes with its ConfigMap or Secret. */}}
  {{- $required := and .valueFrom (not (toJson .valueFrom | contains `"optional":true`)) }}
  {{- if and (eq .name $setting) (or $required (regexMatch `[^\s,]` (.value | default "" | toString))) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "token-issuer-proxy.checkAnonymous" -}}
{{- with .Values }}
{{- $hasTrust := include "token-issuer-proxy.hasTrust" $ }}
{{- $spelledOut := include "token-issuer-proxy.spellsOutGrant" $ }}
{{- $ownTrust := include "token-issuer.inExtraEnv" (list . "TRUST_FILE") }}
{{- $certificates := and (include "token-issuer-proxy.admitsCertificates" $) (not $ownTrust) }}
{{- if and .tls.clientCASecretName (not .tls.secretName) }}
  {{- fail "Client certificates need TLS: set tls.secretName." }}
{{- end }}
{{- if and .httpRoute.enabled (not (or $hasTrust .callers.allowAnonymous)) }}
  {{- include "token-issuer-proxy.refuse" (list $ "The gateway's client certificate would get a token for anyone who reaches it: set callers.rules, or callers.allowAnonymous=true.") }}
{{- end }}
{{- if and $hasTrust .callers.allowAnonymous (not $spelledOut) }}
  {{- include "token-issuer-proxy.refuse" (list $ "Any caller could drop its token for the anonymous grant: spell that out in token.scopes or signer.plugin.role.") }}
{{- end }}
{{- if and $certificates (not $spelledOut) }}
  {{- include "token-issuer-proxy.refuse" (list $ "With no rules, a client certificate alone would get an admin token: set callers.rules, or say what every holder gets in token.scopes (such as {admin}) or signer.plugin.role.") }}
{{- end }}

{{- /* Only the running release shows that a value was taken out. */}}
{{- $running := dict }}
{{- if and $.Release.IsUpgrade (or $certificates .callers.allowAnonymous) }}
  {{- $deployment := lookup "apps/v1" "Deployment" (include "token-issuer-proxy.namespace" $) (include "token-issuer-proxy.fullname" $) }}
  {{- range ((($deployment.spec).template).spec).containers }}
    {{- if eq .name "token-issuer-proxy" }}{{ range .env }}{{ $_ := set $running .name (or .value .valueFrom) }}{{ end }}{{ end }}
  {{- end }}
{{- end }}
{{- if and $certificates $running.TRUST_FILE (ne (toString $running.ALLOW_ANONYMOUS) "true") }}
  {{- include "token-issuer-proxy.refuse" (list $ "Without its rules, the release would give a token for a client certificate alone: keep a rule, or accept that with callers.allowAnonymous=true.") }}
{{- end }}
{{- if and (or $running.TOKEN_SCOPES $running.ROLE) (not $spelledOut) }}
  {{- include "token-issuer-proxy.refuse" (list $ "Anonymous callers would get an admin token in place of the one that they get now: say what they get in token.scopes (such as {admin}) or signer.plugin.role.") }}
{{- end }}
{{- end }}
{{- end }}

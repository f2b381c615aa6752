{{/* Gates need no issuer and no rule: they then admit only our own tokens. */}}
{{- define "token-issuer-proxy.hasTrust" -}}
{{- if or .Values.callers.rules .Values.callers.gates (include "token-issuer-proxy.clusterIssuer" .) }}true{{ end }}
{{- end }}

{{/* The trust file, or nothing. */}}
{{- define "token-issuer-proxy.trust" -}}
{{- $issuers := .Values.callers.issuers | default list }}
{{- $clusterIssuer := include "token-issuer-proxy.clusterIssuer" . }}
{{- if $clusterIssuer }}
  {{- $issuers = prepend $issuers (include "token-issuer-proxy.apiServer" . | fromYaml) }}
{{- end }}
{{- $rules := deepCopy (.Values.callers.rules | default list) }}
{{- with include "token-issuer-proxy.ownTestAccount" . }}
  {{- /* First, so that no wider rule gives it more. Its audience keeps it from services that ignore scopes. */}}
  {{- $account := printf "%s/%s" (include "token-issuer-proxy.namespace" $) . }}
  {{- $rules = prepend $rules (dict "name" "helm-test" "serviceAccount" $account "scopes" (list "helm-test") "audiences" (list "helm-test")) }}
{{- end }}
{{- range $rule := $rules }}
  {{- $_ := set $rule "issuer" (.issuer | default $clusterIssuer) }}
  {{- with .serviceAccount }}
    {{- $_ := set $rule "claims" (set ($rule.claims | default dict) "sub" (print "system:serviceaccount:" (replace "/" ":" .))) }}
    {{- $_ := unset $rule "serviceAccount" }}
  {{- end }}
{{- end }}
{{- $tests := deepCopy (.Values.callers.tests | default list) }}
{{- range $tests }}
  {{- $_ := set .claims "iss" (.claims.iss | default $clusterIssuer) }}
{{- end }}
{{- $file := dict "issuers" $issuers "rules" $rules }}
{{- /* A deny entry gets no default issuer: without one it applies to all. */}}
{{- range $key, $value := dict "description" .Values.callers.description "deny" .Values.callers.deny "gates" .Values.callers.gates "revoked" .Values.callers.revoked "tests" $tests }}
  {{- if $value }}{{ $_ := set $file $key $value }}{{ end }}
{{- end }}
{{- if include "token-issuer-proxy.hasTrust" . }}{{ toPrettyJson $file }}{{ end }}
{{- end }}

{{- define "token-issuer-proxy.checkCallers" -}}
{{- with .Values }}
{{- $cluster := include "token-issuer-proxy.clusterIssuer" $ }}
{{- $hasIssuer := or $cluster .callers.issuers }}
{{- $hasTrust := include "token-issuer-proxy.hasTrust" $ }}
{{- if and .signer.plugin.signPath (or .callers.gates .callers.revoked) }}
  {{- fail "With the plugin signer only Vault knows the keys and the claims: clear callers.gates and callers.revoked, or use another signer." }}
{{- end }}
{{- if not (or $hasIssuer $hasTrust .callers.allowAnonymous .tls.clientCASecretName) }}
  {{- fail "Nobody could get a token: set callers.kubernetes.enabled=true and callers.rules, or callers.allowAnonymous=true to admit all who can reach the Service." }}
{{- end }}
{{- /* With managed keys the first rule may come in a later upgrade. */}}
{{- if and (not .callers.rules) (or .callers.issuers (and $cluster (not (include "token-issuer-proxy.managed" $)))) }}
  {{- fail "No rule admits a caller: set callers.rules." }}
{{- end }}
{{- if and $cluster .callers.issuers (not .callers.kubernetes.subjectPrefix) (not .signer.plugin.signPath) }}
  {{- fail "Two issuers could name the same subject: set callers.kubernetes.subjectPrefix, and subject_prefix in the others." }}
{{- end }}
{{- if and .callers.kubernetes.subjectPrefix .signer.plugin.signPath }}
  {{- fail "The plugin's role decides the subject: clear callers.kubernetes.subjectPrefix." }}
{{- end }}
{{- range .callers.rules }}
  {{- if hasKey . "serviceAccount" }}
    {{- include "token-issuer-proxy.checkServiceAccount" (dict "root" $ "rule" .) }}
  {{- else if not .claims }}
    {{- fail "A rule must say whom it admits: set its serviceAccount or its claims." }}
  {{- /* Beside other issuers a guess could admit every pod to a rule that was meant for people. */}}
  {{- else if or (not $hasIssuer) (and $.Values.callers.issuers (not .issuer)) }}
    {{- fail "A rule has no issuer: name one in it. Only with callers.kubernetes.enabled=true and no callers.issuers may it be left out." }}
  {{- end }}
  {{- if and $.Values.signer.plugin.signPath (or (not .role) (omit . "description" "name" "issuer" "claims" "serviceAccount" "role")) }}
    {{- fail "With the plugin signer a rule grants a Vault role: set its role, and beside it only name, description, issuer, claims and serviceAccount." }}
  {{- end }}
  {{- if and (not $.Values.signer.plugin.signPath) (or .role (not .scopes)) }}
    {{- fail "A rule must say what it grants: set its scopes, and no role." }}
  {{- end }}
{{- end }}
{{- if and (or .callers.deny .callers.tests) (not .callers.rules) }}
  {{- fail "callers.deny and callers.tests are about callers that rules admit: clear them, or set callers.rules." }}
{{- end }}
{{- if and (or .callers.revoked .callers.description) (not $hasTrust) }}
  {{- fail "callers.revoked and callers.description are parts of the trust file: clear them, or set callers.rules or callers.gates." }}
{{- end }}
{{- if and .callers.gates .tls.clientCASecretName (not (or .callers.rules .callers.allowAnonymous)) }}
  {{- fail "Beside gates a client certificate alone gets no token: set callers.rules, or callers.allowAnonymous=true and token.scopes to give one to every holder, the gateway included." }}
{{- end }}
{{- range .callers.tests }}
  {{- if and $.Values.callers.issuers (not .claims.iss) }}
    {{- fail "A test has no issuer: set iss in its claims. Only with callers.kubernetes.enabled=true and no callers.issuers may it be left out." }}
  {{- end }}
{{- end }}
{{- if and .httpRoute.enabled (not (or $hasTrust .callers.allowAnonymous)) }}
  {{- fail "The gateway's client certificate would get a token for anyone who reaches it: set callers.rules, or callers.allowAnonymous=true." }}
{{- end }}
{{- if and $hasTrust .callers.allowAnonymous (not (or .token.scopes .signer.plugin.role)) }}
  {{- fail "Any caller could drop its token for the anonymous grant: spell that out in token.scopes or signer.plugin.role." }}
{{- end }}
{{- if and .tls.clientCASecretName (not .tls.secretName) }}
  {{- fail "Client certificates need TLS: set tls.secretName." }}
{{- end }}
{{- end }}
{{- end }}

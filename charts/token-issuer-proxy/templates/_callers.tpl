{{/* Gates need no issuer and no rule: they then admit only our own tokens. */}}
{{- define "token-issuer-proxy.hasTrust" -}}
{{- if or .Values.callers.rules .Values.callers.gates .Values.callers.services (include "token-issuer-proxy.clusterIssuer" .) }}true{{ end }}
{{- end }}

{{/* Is not empty if the pods have a Role, and so read it from the API server: a mounted file changes a minute late. */}}
{{- define "token-issuer-proxy.watchesTrust" -}}
{{- if and (include "token-issuer-proxy.hasTrust" .) (include "token-issuer-proxy.hasRole" .) }}true{{ end }}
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
{{- $services := deepCopy (.Values.callers.services | default list) }}
{{- range $services }}
  {{- if not (hasKey . "guards") }}
    {{- $prefix := $.Values.callers.kubernetes.subjectPrefix | default "" }}
    {{- $_ := set . "guards" (list (printf "%ssystem:serviceaccount:%s:*" $prefix (splitList "/" .name | first))) }}
  {{- end }}
{{- end }}
{{- $file := dict "issuers" $issuers "rules" $rules }}
{{- /* A deny entry gets no default issuer: without one it applies to all. */}}
{{- range $key, $value := dict "description" .Values.callers.description "deny" .Values.callers.deny "gates" .Values.callers.gates "revoked" .Values.callers.revoked "services" $services "tests" $tests }}
  {{- if $value }}{{ $_ := set $file $key $value }}{{ end }}
{{- end }}
{{- if include "token-issuer-proxy.hasTrust" . }}{{ toPrettyJson $file | include "token-issuer.escape" }}{{ end }}
{{- end }}

{{/* Stops the render over something under `callers`. Takes a list: the chart's context, and the message. */}}
{{- define "token-issuer-proxy.refuse" -}}
{{- $emergency := " Nothing has changed, so nothing was revoked. In an emergency, leave the other values as they were, and only add to callers.deny or callers.revoked." }}
{{- fail (print (last .) (ternary $emergency "" (first .).Release.IsUpgrade)) }}
{{- end }}

{{- define "token-issuer-proxy.checkServices" -}}
{{- $cluster := include "token-issuer-proxy.clusterIssuer" . }}
{{- if and .Values.callers.kubernetes.forServices (not $cluster) }}
  {{- include "token-issuer-proxy.refuse" (list $ "callers.kubernetes.forServices is about this cluster's callers: clear it, or set callers.kubernetes.enabled=true.") }}
{{- end }}
{{- range .Values.callers.services }}
  {{- if $.Values.signer.plugin.signPath }}
    {{- include "token-issuer-proxy.refuse" (list $ "With the plugin signer only Vault knows the keys: clear callers.services, or use another signer.") }}
  {{- end }}
  {{- if $.Values.tls.clientCASecretName }}
    {{- include "token-issuer-proxy.refuse" (list $ "A guard has no client certificate to show: clear callers.services or tls.clientCASecretName.") }}
  {{- end }}
  {{- if not (or $cluster (and $.Values.callers.issuers .guards)) }}
    {{- include "token-issuer-proxy.refuse" (list $ (printf "Nobody could guard the service %s: set callers.kubernetes.enabled=true, or name its guards among the subjects of callers.issuers." .name)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "token-issuer-proxy.checkCallers" -}}
{{- with .Values }}
{{- $cluster := include "token-issuer-proxy.clusterIssuer" $ }}
{{- $hasIssuer := or $cluster .callers.issuers }}
{{- $admits := or .callers.rules .callers.services (include "token-issuer-proxy.accessPolicies" $) }}
{{- $hasTrust := include "token-issuer-proxy.hasTrust" $ }}
{{- if and .signer.plugin.signPath (or .callers.gates .callers.revoked) }}
  {{- include "token-issuer-proxy.refuse" (list $ "With the plugin signer only Vault knows the keys and the claims: clear callers.gates and callers.revoked, or use another signer.") }}
{{- end }}
{{- include "token-issuer-proxy.checkServices" $ }}
{{- if not (or $hasIssuer $hasTrust .callers.allowAnonymous .tls.clientCASecretName) }}
  {{- include "token-issuer-proxy.refuse" (list $ "Nobody could get a token: set callers.kubernetes.enabled=true and callers.rules, or callers.allowAnonymous=true to admit all who can reach the Service.") }}
{{- end }}
{{- /* With managed keys the first rule may come in a later upgrade. */}}
{{- if and (not $admits) (or .callers.issuers (and $cluster (not (include "token-issuer-proxy.managed" $)))) }}
  {{- include "token-issuer-proxy.refuse" (list $ "No rule admits a caller: set callers.rules.") }}
{{- end }}
{{- $listed := list }}
{{- range .callers.issuers }}
  {{- $listed = append $listed .url }}
  {{- if and $cluster (not (or .subject_prefix $.Values.callers.kubernetes.subjectPrefix $.Values.signer.plugin.signPath)) }}
    {{- include "token-issuer-proxy.refuse" (list $ "Two issuers could name the same subject: set callers.kubernetes.subjectPrefix, or subject_prefix in each of callers.issuers.") }}
  {{- end }}
{{- end }}
{{- /*
Not the cluster that is on by default: it would take the place of an entry that was removed.
The proxy refuses the file if one of these names is not the cluster's.
*/}}
{{- if .callers.kubernetes.enabled }}
  {{- $listed = concat $listed (list $cluster "in-cluster" (include "token-issuer-proxy.usualUrl" $)) }}
{{- end }}
{{- if and .callers.kubernetes.subjectPrefix .signer.plugin.signPath }}
  {{- include "token-issuer-proxy.refuse" (list $ "The plugin's role decides the subject: clear callers.kubernetes.subjectPrefix.") }}
{{- end }}
{{- range .callers.rules }}
  {{- if hasKey . "serviceAccount" }}
    {{- include "token-issuer-proxy.checkServiceAccount" (dict "root" $ "rule" .) }}
  {{- else if not .claims }}
    {{- include "token-issuer-proxy.refuse" (list $ "A rule must say whom it admits: set its serviceAccount or its claims.") }}
  {{- /* Beside other issuers a guess could admit every pod to a rule that was meant for people. */}}
  {{- else if or (not $hasIssuer) (and $.Values.callers.issuers (not .issuer)) }}
    {{- include "token-issuer-proxy.refuse" (list $ "A rule has no issuer: name one in it. Only with callers.kubernetes.enabled=true and no callers.issuers may it be left out.") }}
  {{- else if and .issuer (not (has .issuer $listed)) }}
    {{- include "token-issuer-proxy.refuse" (list $ (printf "A rule names the issuer %q, which is not listed: remove the rule, or add the issuer to callers.issuers. If it is this cluster, set callers.kubernetes.enabled=true and call it in-cluster." .issuer)) }}
  {{- end }}
  {{- if and $.Values.signer.plugin.signPath (or (not .role) (omit . "description" "name" "issuer" "claims" "serviceAccount" "role")) }}
    {{- include "token-issuer-proxy.refuse" (list $ "With the plugin signer a rule grants a Vault role: set its role, and beside it only name, description, issuer, claims and serviceAccount.") }}
  {{- end }}
  {{- if and (not $.Values.signer.plugin.signPath) (or .role (not .scopes)) }}
    {{- include "token-issuer-proxy.refuse" (list $ "A rule must say what it grants: set its scopes, and no role.") }}
  {{- end }}
{{- end }}
{{- if and (or .callers.deny .callers.tests) (not $admits) }}
  {{- include "token-issuer-proxy.refuse" (list $ "callers.deny and callers.tests are about callers that rules admit: clear them, or set callers.rules.") }}
{{- end }}
{{- if and (or .callers.revoked .callers.description) (not $hasTrust) }}
  {{- include "token-issuer-proxy.refuse" (list $ "callers.revoked and callers.description are parts of the trust file: clear them, or set callers.rules or callers.gates.") }}
{{- end }}
{{- if and .callers.gates .tls.clientCASecretName (not (or .callers.rules .callers.allowAnonymous)) }}
  {{- include "token-issuer-proxy.refuse" (list $ "Beside gates a client certificate alone gets no token: set callers.rules, or callers.allowAnonymous=true and token.scopes to give one to every holder, the gateway included.") }}
{{- end }}
{{- range .callers.tests }}
  {{- if and $.Values.callers.issuers (not .claims.iss) }}
    {{- include "token-issuer-proxy.refuse" (list $ "A test has no issuer: set iss in its claims. Only with callers.kubernetes.enabled=true and no callers.issuers may it be left out.") }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

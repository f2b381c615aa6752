{{/* AccessPolicies and injection. The values under accessPolicies may be absent, as _container.tpl explains. */}}

{{/* Is not empty if they are on. */}}
{{- define "token-issuer-proxy.accessPolicies" -}}
{{ if (.Values.accessPolicies).enabled }}true{{ end }}
{{- end }}

{{/* The same in every release: a cluster has one resource and one set of annotations, so a second release must collide. */}}
{{- define "token-issuer-proxy.webhook" -}}
token-issuer
{{- end }}

{{/*
Matches the names of the annotations that the webhook selects: in any letter case and under any subdomain, so that a
mistyped one is refused. It has no backslash, so it can stand in CEL.
*/}}
{{- define "token-issuer-proxy.annotationPattern" -}}
(?i)(^|[.])token-issuer[.]internal/
{{- end }}

{{/* Metadata for a resource of no namespace. Takes a dict: root, name, and perhaps labels. */}}
{{- define "token-issuer-proxy.clusterMetadata" -}}
name: {{ quote .name }}
labels: {{ include "token-issuer-proxy.labels" . }}
{{- end }}

{{/*
Changes the values of its context. Each guard keeps a connection, and those beyond the limit pay for a handshake every
five seconds. The two numbers go together, so whoever has set either one keeps both.
*/}}
{{- define "token-issuer-proxy.makeRoomForGuards" -}}
{{- $limits := (.Values.resources).limits | default dict }}
{{- if and (include "token-issuer-proxy.accessPolicies" .) (eq (int .Values.maxConnections) 1024) (eq (toString $limits.memory) "64Mi") }}
  {{- $_ := set .Values "maxConnections" 4096 }}
  {{- $_ := set $limits "memory" "192Mi" }}
{{- end }}
{{- end }}

{{- define "token-issuer-proxy.checkPolicies" -}}
{{- with .Values }}
{{- if include "token-issuer-proxy.accessPolicies" $ }}
  {{- /* Some builds of Helm say v1.20.0 when there is no cluster to ask. */}}
  {{- if semverCompare "<1.29.0-0" $.Capabilities.KubeVersion.Version | and (ne $.Capabilities.KubeVersion.Version "v1.20.0") }}
    {{- fail (printf "accessPolicies injects native sidecars, which need Kubernetes 1.29, and this is %s: upgrade the cluster, or give `helm template` a --kube-version." $.Capabilities.KubeVersion.Version) }}
  {{- end }}
  {{- if .signer.plugin.signPath }}
    {{- fail "With the plugin signer only Vault knows the keys, which guards need: set accessPolicies.enabled=false, or use another signer." }}
  {{- end }}
  {{- if or .tls.clientCASecretName (include "token-issuer.inExtraEnv" (list . "TLS_CLIENT_CA_FILE")) }}
    {{- fail "Port 8443 would be a way around the client certificates, since injected pods have none: set accessPolicies.enabled=false, or clear tls.clientCASecretName and any TLS_CLIENT_CA_FILE in extraEnv." }}
  {{- end }}
  {{- range .callers.rules }}
    {{- if not (or .issuer (include "token-issuer-proxy.clusterForCallers" $)) }}
      {{- include "token-issuer-proxy.refuse" (list $ "accessPolicies trusts this cluster for services alone: to have rules admit its callers too, set callers.kubernetes.enabled=true. Otherwise remove the rules that name no issuer.") }}
    {{- end }}
  {{- end }}
  {{- range .callers.issuers }}
    {{- if eq .url "in-cluster" }}
      {{- fail "With accessPolicies the chart lists this cluster itself: remove in-cluster from callers.issuers, and use the values under callers.kubernetes, with enabled=true." }}
    {{- end }}
  {{- end }}
  {{- if ne .callers.kubernetes.audience "token-issuer" }}
    {{- fail "Injected sidecars show a token for the audience token-issuer: set callers.kubernetes.audience=token-issuer, here and in your callers." }}
  {{- end }}
  {{- if eq (include "token-issuer-proxy.serviceAccount" $) "default" }}
    {{- fail "Every pod that runs as the account \"default\" could read the CA's key and change the webhook: set serviceAccount.name to another." }}
  {{- end }}
  {{- /* So the webhook needs no exemption for our own pods, which any other pod could claim too. */}}
  {{- range $name, $_ := .podAnnotations }}
    {{- if regexMatch (include "token-issuer-proxy.annotationPattern" $) $name }}
      {{- fail (printf "The issuer's pods could not start without a running issuer: remove %q from podAnnotations." $name) }}
    {{- end }}
  {{- end }}
  {{- $webhook := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "token-issuer-proxy.webhook" $) }}
  {{- with ($webhook.metadata).annotations }}
    {{- $owner := printf "%s/%s" (get . "meta.helm.sh/release-namespace") (get . "meta.helm.sh/release-name") }}
    {{- if not (has $owner (list "/" (printf "%s/%s" $.Release.Namespace $.Release.Name))) }}
      {{- fail (printf "Only one release in a cluster can serve AccessPolicies, and %s does: set accessPolicies.enabled=false in one of the two." $owner) }}
    {{- end }}
  {{- end }}
{{- else if and $.Release.IsUpgrade (kindIs "invalid" (.accessPolicies).enabled) }}
  {{- $running := lookup "apps/v1" "Deployment" (include "token-issuer-proxy.namespace" $) (include "token-issuer-proxy.fullname" $) }}
  {{- if and (toJson $running.spec | contains (quote "INJECT_WEBHOOK")) (not (include "token-issuer.inExtraEnv" (list . "INJECT_WEBHOOK"))) }}
    {{- fail "This upgrade would remove the webhook, and annotated pods would then start with no guard: add --reuse-values to keep it, or set accessPolicies.enabled=false." }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

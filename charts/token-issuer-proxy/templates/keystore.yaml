{{- if include "token-issuer-proxy.hasRole" . }}
{{- $name := include "token-issuer-proxy.keyStore" . }}
{{- $stores := include "token-issuer-proxy.managed" . | empty | ternary list (list $name) }}
{{- if include "token-issuer-proxy.secure" . }}{{ $stores = prepend $stores (include "token-issuer-proxy.caStore" .) }}{{ end }}
{{- /* The keys exist nowhere else, so neither Helm, Argo CD nor Flux may delete them. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- /* The pods fill each. With a `data` key, even a null one, an upgrade would empty it again. */}}
{{- range $stores }}
apiVersion: v1
kind: Secret
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" . "annotations" $keep) | nindent 2 }}
type: Opaque
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" $name) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $stores }}
    verbs: [get, patch]
  {{- if include "token-issuer-proxy.watchesTrust" . }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "token-issuer-proxy.fullname" . | quote }}]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "token-issuer-proxy.metadata" (dict "root" $ "name" $name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "token-issuer-proxy.serviceAccount" . | quote }}
    namespace: {{ include "token-issuer-proxy.namespace" . | quote }}
{{- end }}

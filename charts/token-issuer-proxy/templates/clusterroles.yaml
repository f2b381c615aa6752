{{- if include "token-issuer-proxy.accessPolicies" . }}
{{- $name := include "token-issuer-proxy.webhook" . }}
{{- $aggregate := "rbac.authorization.k8s.io/aggregate-to-" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "token-issuer-proxy.clusterMetadata" (dict "root" $ "name" (print $name ":issuer")) | nindent 2 }}
rules:
  - apiGroups: [token-issuer.internal]
    resources: [accesspolicies]
    verbs: [get, list, watch]
  - apiGroups: [token-issuer.internal]
    resources: [accesspolicies/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "token-issuer-proxy.clusterMetadata" (dict "root" $ "name" (print $name ":issuer")) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ print $name ":issuer" | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "token-issuer-proxy.serviceAccount" . | quote }}
    namespace: {{ include "token-issuer-proxy.namespace" . | quote }}
---
# Without the status, so that only the issuer can say that a policy is in force.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "token-issuer-proxy.clusterMetadata" (dict "root" $ "name" (print $name ":edit") "labels" (dict (print $aggregate "admin") "true" (print $aggregate "edit") "true")) | nindent 2 }}
rules:
  - apiGroups: [token-issuer.internal]
    resources: [accesspolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "token-issuer-proxy.clusterMetadata" (dict "root" $ "name" (print $name ":view") "labels" (dict (print $aggregate "view") "true")) | nindent 2 }}
rules:
  - apiGroups: [token-issuer.internal]
    resources: [accesspolicies]
    verbs: [get, list, watch]
{{- end }}

{{- if include "token-issuer-proxy.accessPolicies" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "token-issuer-proxy.clusterMetadata" (dict "root" $ "name" (include "token-issuer-proxy.webhook" .)) | nindent 2 }}
webhooks:
  - name: inject.token-issuer.internal
    admissionReviewVersions: [v1]
    {{- /* The pods write caBundle. With that key, even an empty one, an upgrade would undo their work. */}}
    clientConfig:
      service:
        name: {{ include "token-issuer-proxy.secureService" . | quote }}
        namespace: {{ include "token-issuer-proxy.namespace" . | quote }}
        port: 8443
        path: /inject
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # No namespace or label is exempt: an annotated pod gets its sidecar or is refused, and no other depends on us.
    matchConditions:
      - name: annotated
        expression: >-
          has(object.metadata.annotations) &&
          object.metadata.annotations.exists(name, name.matches('{{ include "token-issuer-proxy.annotationPattern" . }}'))
    failurePolicy: Fail
    # Containers that a later webhook adds need the mounts too.
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 10
{{- end }}

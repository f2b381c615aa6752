{{- if include "token-issuer-proxy.accessPolicies" . }}
{{- /* The schema refuses all that proxy/policy/read_services.c would. What it says of strings is in patterns,
since the same in CEL is far over the API server's budget. */}}
{{- $tail := "%[89AB][0-9A-F]" }}
{{- /* A percent-encoded character in UTF-8, but for the controls, the line separators and # % / ? \ */}}
{{- $escape := join "|" (list
  "%(2[0-246-9A-E]|[37][0-9A-E]|[46][0-9A-F]|5[0-9ABD-F])"
  "%C2%[AB][0-9A-F]"
  "%(C[3-9A-F]|D[0-9A-F])T"
  "%(E0%[AB][0-9A-F]|E2%(8[1-9A-F]|[9AB][0-9A-F])|ED%[89][0-9A-F]|E[13-9A-CEF]T)T"
  "%E2%80%([89B][0-9A-F]|A[0-7A-F])"
  "%(F0%[9AB][0-9A-F]|F[1-3]T|F4%8[0-9A-F])TT") | replace "T" $tail }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accesspolicies.token-issuer.internal
  labels:
    {{- include "token-issuer-proxy.labels" (dict "root" $) | nindent 4 }}
  annotations:
    # Deleting this would delete every team's policies.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: token-issuer.internal
  scope: Namespaced
  names:
    kind: AccessPolicy
    listKind: AccessPolicyList
    plural: accesspolicies
    singular: accesspolicy
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Callers, type: string, jsonPath: .status.callers}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Requests, type: string, priority: 1, jsonPath: .status.requests}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Who may send which requests to the service of this name in this namespace.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
            spec:
              type: object
              properties:
                description: &description
                  description: A note for people.
                  type: string
                  maxLength: 256
                  pattern: '^[^\x00]*$'
                mode:
                  description: With audit, the guard logs what it would refuse and lets it pass.
                  type: string
                  enum: [enforce, audit]
                  default: enforce
                allow:
                  description: Each entry admits its callers to its requests. An empty list admits nobody.
                  type: array
                  maxItems: 100
                  x-kubernetes-validations:
                    - message: its strings add up to more than 64 KiB; use * to say it in fewer
                      rule: >-
                        self.map(e, (has(e.serviceAccounts) ? e.serviceAccounts.map(s, size(s)).sum() : 0)
                        + (has(e.subjects) ? e.subjects.map(s, size(s)).sum() : 0)
                        + (has(e.requests) ? e.requests.map(s, size(s)).sum() : 0)).sum() <= 65536
                    - message: it has more than 15,000 callers and requests; use * to say it in fewer
                      rule: >-
                        self.map(e, (has(e.serviceAccounts) ? size(e.serviceAccounts) : 0)
                        + (has(e.subjects) ? size(e.subjects) : 0)
                        + (has(e.requests) ? size(e.requests) : 0)).sum() <= 15000
                  items:
                    type: object
                    required: [requests]
                    x-kubernetes-validations:
                      - message: 'it names no caller; add serviceAccounts, subjects or anonymous: true'
                        rule: has(self.serviceAccounts) || has(self.subjects) || (has(self.anonymous) && self.anonymous)
                      - message: an entry may have 100 callers; split it
                        rule: >-
                          (has(self.serviceAccounts) ? size(self.serviceAccounts) : 0)
                          + (has(self.subjects) ? size(self.subjects) : 0) <= 100
                    properties:
                      description: *description
                      serviceAccounts:
                        description: Callers in this cluster, as NAMESPACE/NAME. Either whole part may be *.
                        type: array
                        minItems: 1
                        maxItems: 100
                        items:
                          type: string
                          maxLength: 317
                          pattern: '^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)/(\*|[-.a-z0-9]{1,253})$'
                      subjects:
                        description: Patterns in ASCII on the subjects of callers whom the platform lets in.
                        type: array
                        minItems: 1
                        maxItems: 100
                        items:
                          type: string
                          maxLength: 1024
                          pattern: '^[!-~]([ -~]*[!-~])?$'
                      anonymous:
                        description: Admits anyone to these requests, without a token.
                        type: boolean
                      requests:
                        description: >-
                          Each is "[METHOD ]PATH", such as "GET /reports/*", or "*" for all. A * stands for a whole
                          segment. A path has no query, no empty segment and no segment of dots.
                        type: array
                        minItems: 1
                        maxItems: 100
                        items:
                          type: string
                          maxLength: 1024
                          pattern: '^([-A-Z]+ )?(\*|(/(\*|[^ */?#\\]*))+)$'
                          allOf:
                            - pattern: '^[ -~]*$'
                            - pattern: '(?i)^([^%]|{{ $escape }})*$'
                          not:
                            pattern: '(?i)/(\.|%2E|%20)*(/|;|%3B)|/(\.|%2E|%20)+$'
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                callers:
                  description: The first of the callers whom the policy admits.
                  type: string
                  maxLength: 1024
                requests:
                  description: The first of its entries, each as its callers and their requests.
                  type: string
                  maxLength: 1024
                conditions:
                  description: Ready says whether the policy is in force, and why not.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, maxLength: 64}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 64}
                      message: {type: string, maxLength: 2048}
                      observedGeneration: {type: integer, format: int64}
{{- end }}

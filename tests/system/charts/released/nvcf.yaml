# Values that a release of version 0.1.0 stored, then what that version rendered. Never regenerate this.
chart: token-issuer-proxy
values:
  callers: {allowAnonymous: true}
  fullnameOverride: admin-token-issuer-proxy
  httpRoute:
    enabled: true
    gateway: {name: shared-gw, namespace: envoy-gateway-system}
    hostnames: [api-keys.nvcf.localhost]
  metadata: {url: 'http://api-keys.api-keys.svc.cluster.local:8080/v1/services'}
  nameOverride: helm-admin-token-issuer-proxy
  podSecurityContext: {fsGroup: 1000, runAsUser: 1000}
  replicaCount: 1
  resources:
    limits: {cpu: 100m, memory: 128Mi}
    requests: {cpu: 50m, memory: 64Mi}
  serviceAccount: {name: admin-issuer-proxy}
  signer:
    plugin: {role: admin-issuer-proxy, signPath: services/nvcf-api/jwt/sign}
  vault:
    address: http://openbao-server.vault-system.svc.cluster.local:8200
    agent: {authPath: auth/jwt, role: admin-issuer-proxy}
    audience: http://openbao-server.vault-system.svc.cluster.local:8200
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: helm-admin-token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: admin-issuer-proxy
  namespace: api-keys
---
apiVersion: v1
kind: Service
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: helm-admin-token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: admin-token-issuer-proxy
  namespace: api-keys
spec:
  ports:
  - {name: http, port: 8080, targetPort: http}
  - {name: probes, port: 8081, targetPort: probes}
  selector: {app.kubernetes.io/instance: test, app.kubernetes.io/name: helm-admin-token-issuer-proxy}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: helm-admin-token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: admin-token-issuer-proxy
  namespace: api-keys
spec:
  progressDeadlineSeconds: 900
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: helm-admin-token-issuer-proxy}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    type: RollingUpdate
  template:
    metadata:
      annotations: {vault.hashicorp.com/agent-inject: 'true', vault.hashicorp.com/agent-inject-token: 'true', vault.hashicorp.com/agent-run-as-same-user: 'true',
        vault.hashicorp.com/agent-service-account-token-volume-name: token-issuer-vault-login, vault.hashicorp.com/auth-path: auth/jwt,
        vault.hashicorp.com/role: admin-issuer-proxy}
      labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: helm-admin-token-issuer-proxy,
        app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
    spec:
      automountServiceAccountToken: false
      containers:
      - env:
        - {name: ALLOW_ANONYMOUS, value: 'true'}
        - {name: LISTEN_ADDR, value: ':8080'}
        - {name: MAX_CONNECTIONS, value: '1024'}
        - {name: PROBE_ADDR, value: ':8081'}
        - {name: RATE_LIMIT, value: '100'}
        - {name: ROLE, value: admin-issuer-proxy}
        - {name: SERVICE_METADATA_URL, value: 'http://api-keys.api-keys.svc.cluster.local:8080/v1/services'}
        - {name: SHUTDOWN_DELAY, value: 5s}
        - {name: SIGN_PATH, value: services/nvcf-api/jwt/sign}
        - {name: VAULT_ADDR, value: 'http://openbao-server.vault-system.svc.cluster.local:8200'}
        image: localhost/token-issuer-proxy:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet: {path: /livez, port: 8081}
          periodSeconds: 10
          timeoutSeconds: 3
        name: token-issuer-proxy
        ports:
        - {containerPort: 8080, name: http}
        - {containerPort: 8081, name: probes}
        readinessProbe:
          failureThreshold: 3
          httpGet: {path: /readyz, port: 8081}
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          limits: {cpu: 100m, memory: 128Mi}
          requests: {cpu: 50m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
          runAsGroup: 1000
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile: {type: RuntimeDefault}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {mountPath: /run/token-issuer-vault-login, name: token-issuer-vault-login, readOnly: true}
      enableServiceLinks: false
      securityContext:
        fsGroup: 1000
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      serviceAccountName: admin-issuer-proxy
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: helm-admin-token-issuer-proxy}
        matchLabelKeys: [pod-template-hash]
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: token-issuer-vault-login
        projected:
          sources:
          - serviceAccountToken: {audience: 'http://openbao-server.vault-system.svc.cluster.local:8200', expirationSeconds: 3600,
              path: token}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: helm-admin-token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: admin-token-issuer-proxy
  namespace: envoy-gateway-system
spec:
  hostnames: [api-keys.nvcf.localhost]
  parentRefs:
  - {name: shared-gw, namespace: envoy-gateway-system}
  rules:
  - backendRefs:
    - {name: admin-token-issuer-proxy, namespace: api-keys, port: 8080}
    matches:
    - path: {type: PathPrefix, value: /v1/admin/keys}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: helm-admin-token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: admin-token-issuer-proxy
  namespace: api-keys
spec:
  from:
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: envoy-gateway-system}
  to:
  - {group: '', kind: Service, name: admin-token-issuer-proxy}
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: before-hook-creation}
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-test}
  name: admin-token-issuer-proxy-test
  namespace: api-keys
spec:
  automountServiceAccountToken: false
  containers:
  - command: [sh, -c, "reply=$(curl -sS --max-time 10 --retry 5 --retry-connrefused \"$@\" -X POST \\\n  http://admin-token-issuer-proxy.api-keys.svc:8080/v1/admin/keys)\n\
        echo \"$reply\" | grep -q '\"value\":\"ey' && echo \"got a token\" && exit\necho \"no token: $reply\"\n\
        echo \"If callers need a credential, set tests.serviceAccountName or tests.clientSecretName.\"\nexit 1\n"]
    image: curlimages/curl:8.11.1
    name: test
    resources:
      limits: {cpu: 100m, memory: 128Mi}
      requests: {cpu: 50m, memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      readOnlyRootFilesystem: true
      runAsGroup: 1000
      runAsNonRoot: true
      runAsUser: 1000
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
    - {mountPath: /credentials, name: credentials, readOnly: true}
  restartPolicy: Never
  serviceAccountName: default
  volumes:
  - name: credentials
    projected: {sources: null}

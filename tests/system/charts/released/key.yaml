# Values that a release of version 0.1.0 stored, then what that version rendered. Never regenerate this.
chart: token-issuer-proxy
values:
  callers: {allowAnonymous: true}
  global: {imageRegistry: other.test}
  httpRoute:
    hostnames: [a.test]
  metadata: {url: 'http://api-keys:8080/v1/services'}
  networkPolicy:
    enabled: true
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: setup}
    monitoringFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  podDisruptionBudget: {enabled: true}
  podLabels: {app.kubernetes.io/version: '2', team: a}
  signer:
    key: {secretName: signing-keys}
  vault: {audience: vault}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: test-token-issuer-proxy
  namespace: api-keys
spec:
  ingress:
  - from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: setup}
    - podSelector:
        matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-test}
    ports:
    - {port: 8080}
  - from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
    ports:
    - {port: 8081}
  podSelector:
    matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-proxy}
  policyTypes: [Ingress]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: test-token-issuer-proxy
  namespace: api-keys
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-proxy}
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: test-token-issuer-proxy
  namespace: api-keys
---
apiVersion: v1
kind: Service
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: test-token-issuer-proxy
  namespace: api-keys
spec:
  ports:
  - {name: http, port: 8080, targetPort: http}
  - {name: probes, port: 8081, targetPort: probes}
  selector: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-proxy}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: test-token-issuer-proxy
  namespace: api-keys
spec:
  progressDeadlineSeconds: 900
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-proxy}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    type: RollingUpdate
  template:
    metadata:
      labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
        app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0, team: a}
    spec:
      automountServiceAccountToken: false
      containers:
      - env:
        - {name: ALLOW_ANONYMOUS, value: 'true'}
        - {name: LISTEN_ADDR, value: ':8080'}
        - {name: MAX_CONNECTIONS, value: '1024'}
        - {name: PROBE_ADDR, value: ':8081'}
        - {name: RATE_LIMIT, value: '100'}
        - {name: SERVICE_METADATA_URL, value: 'http://api-keys:8080/v1/services'}
        - {name: SHUTDOWN_DELAY, value: 5s}
        - {name: SIGNING_KEY_FILE, value: /run/token-issuer-keys/keys.pem}
        - {name: TOKEN_ISSUER, value: 'http://test-token-issuer-proxy.api-keys.svc:8080'}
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
          limits: {memory: 64Mi}
          requests: {cpu: 10m, memory: 16Mi}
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
        - {mountPath: /run/token-issuer-keys, name: token-issuer-keys, readOnly: true}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      serviceAccountName: test-token-issuer-proxy
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-proxy}
        matchLabelKeys: [pod-template-hash]
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: token-issuer-keys
        secret:
          items:
          - {key: keys.pem, path: keys.pem}
          secretName: signing-keys
---
apiVersion: v1
kind: Pod
metadata:
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: before-hook-creation}
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-test}
  name: test-token-issuer-proxy-test
  namespace: api-keys
spec:
  automountServiceAccountToken: false
  containers:
  - command: [sh, -c, "reply=$(curl -sS --max-time 10 --retry 5 --retry-connrefused \"$@\" -X POST \\\n  http://test-token-issuer-proxy.api-keys.svc:8080/v1/admin/keys)\n\
        echo \"$reply\" | grep -q '\"value\":\"ey' && echo \"got a token\" && exit\necho \"no token: $reply\"\n\
        echo \"If callers need a credential, set tests.serviceAccountName or tests.clientSecretName.\"\nexit 1\n"]
    image: curlimages/curl:8.11.1
    name: test
    resources:
      limits: {memory: 64Mi}
      requests: {cpu: 10m, memory: 16Mi}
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

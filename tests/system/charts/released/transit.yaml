# Values that a release of version 0.1.0 stored, then what that version rendered. Never regenerate this.
chart: token-issuer-proxy
values:
  callers:
    kubernetes: {enabled: true}
    rules:
    - claims: {sub: 'system:serviceaccount:setup:installer'}
      name: installer
      scopes: [register_function]
      ttl: 15m
  extraEnv:
  - {name: RETRY_STATUSES, value: '404'}
  metadata: {url: 'http://api-keys:8080/v1/services'}
  serviceAccount:
    annotations: {iam: role}
  serviceMonitor:
    enabled: true
    labels: {release: prometheus}
  signer:
    transit: {key: admin-tokens}
  tests: {serviceAccountName: installer}
  tls: {secretName: token-issuer-tls}
  vault:
    address: https://vault.vault.svc:8200
    audience: vault
    caSecretName: vault-ca
    login: {role: token-issuer-proxy}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations: {iam: role}
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
  name: test-token-issuer-proxy
  namespace: api-keys
---
apiVersion: v1
data: {trust.json: "{\n  \"issuers\": [\n    {\n      \"attempts\": 0,\n      \"audiences\": [\n        \"token-issuer\"\
    \n      ],\n      \"bearer_token_file\": \"/run/token-issuer-api-server/token\",\n      \"ca_file\": \"/run/token-issuer-api-server/ca.crt\"\
    ,\n      \"jwks_url\": \"https://kubernetes.default.svc/openid/v1/jwks\",\n      \"resolve\": \"required\",\n\
    \      \"url\": \"https://kubernetes.default.svc.cluster.local\"\n    }\n  ],\n  \"rules\": [\n    {\n     \
    \ \"claims\": {\n        \"sub\": \"system:serviceaccount:setup:installer\"\n      },\n      \"issuer\": \"\
    https://kubernetes.default.svc.cluster.local\",\n      \"name\": \"installer\",\n      \"scopes\": [\n     \
    \   \"register_function\"\n      ],\n      \"ttl\": \"15m\"\n    }\n  ]\n}\n"}
kind: ConfigMap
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
      annotations: {checksum/trust: 8513dfde8ee5c49ebcb900a3b352004de7ebc8c3ea3a9683c7b490ed06ff2b6c}
      labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
        app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0}
    spec:
      automountServiceAccountToken: false
      containers:
      - env:
        - {name: ALLOW_ANONYMOUS, value: 'false'}
        - {name: LISTEN_ADDR, value: ':8080'}
        - {name: MAX_CONNECTIONS, value: '1024'}
        - {name: PROBE_ADDR, value: ':8081'}
        - {name: RATE_LIMIT, value: '100'}
        - {name: SERVICE_METADATA_URL, value: 'http://api-keys:8080/v1/services'}
        - {name: SHUTDOWN_DELAY, value: 5s}
        - {name: TLS_CERT_FILE, value: /run/token-issuer-tls/tls.crt}
        - {name: TLS_KEY_FILE, value: /run/token-issuer-tls/tls.key}
        - {name: TOKEN_ISSUER, value: 'https://test-token-issuer-proxy.api-keys.svc:8080'}
        - {name: TRANSIT_KEY, value: admin-tokens}
        - {name: TRUST_FILE, value: /run/token-issuer-trust/trust.json}
        - {name: VAULT_ADDR, value: 'https://vault.vault.svc:8200'}
        - {name: VAULT_AUTH_JWT_FILE, value: /run/token-issuer-vault-login/token}
        - {name: VAULT_AUTH_ROLE, value: token-issuer-proxy}
        - {name: VAULT_CACERT, value: /run/token-issuer-vault-ca/ca.crt}
        - {name: RETRY_STATUSES, value: '404'}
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
        - {mountPath: /run/token-issuer-vault-ca, name: token-issuer-vault-ca, readOnly: true}
        - {mountPath: /run/token-issuer-vault-login, name: token-issuer-vault-login, readOnly: true}
        - {mountPath: /run/token-issuer-trust, name: token-issuer-trust, readOnly: true}
        - {mountPath: /run/token-issuer-api-server, name: token-issuer-api-server, readOnly: true}
        - {mountPath: /run/token-issuer-tls, name: token-issuer-tls, readOnly: true}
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
      - name: token-issuer-vault-ca
        secret:
          items:
          - {key: ca.crt, path: ca.crt}
          secretName: vault-ca
      - name: token-issuer-vault-login
        projected:
          sources:
          - serviceAccountToken: {audience: vault, expirationSeconds: 3600, path: token}
      - configMap: {name: test-token-issuer-proxy}
        name: token-issuer-trust
      - name: token-issuer-api-server
        projected:
          sources:
          - serviceAccountToken: {expirationSeconds: 3600, path: token}
          - configMap: {name: kube-root-ca.crt}
      - name: token-issuer-tls
        secret: {secretName: token-issuer-tls}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  labels: {app.kubernetes.io/instance: test, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: token-issuer-proxy,
    app.kubernetes.io/version: 0.1.0, helm.sh/chart: token-issuer-proxy-0.1.0, release: prometheus}
  name: test-token-issuer-proxy
  namespace: api-keys
spec:
  endpoints:
  - {interval: 30s, path: /metrics, port: probes}
  selector:
    matchLabels: {app.kubernetes.io/instance: test, app.kubernetes.io/name: token-issuer-proxy}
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
  - command: [sh, -c, "set -- -H \"Authorization: Bearer $(cat /credentials/token)\"\nset -- \"$@\" --cacert /credentials/ca.crt\n\
        reply=$(curl -sS --max-time 10 --retry 5 --retry-connrefused \"$@\" -X POST \\\n  https://test-token-issuer-proxy.api-keys.svc:8080/v1/admin/keys)\n\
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
  serviceAccountName: installer
  volumes:
  - name: credentials
    projected:
      sources:
      - serviceAccountToken: {audience: token-issuer, path: token}
      - secret:
          items:
          - {key: ca.crt, path: ca.crt}
          name: token-issuer-tls

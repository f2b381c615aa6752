apiVersion: v1
kind: ServiceAccount
metadata: {name: admin-issuer-proxy}
---
apiVersion: v1
kind: Service
metadata: {name: admin-token-issuer-proxy}
spec:
  ports: [{name: http, port: 8080, targetPort: http}]
  selector:
    app.kubernetes.io/name: helm-admin-token-issuer-proxy
    app.kubernetes.io/instance: admin-issuer-proxy
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: admin-token-issuer-proxy}
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: helm-admin-token-issuer-proxy
      app.kubernetes.io/instance: admin-issuer-proxy
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: admin-issuer-proxy
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      # As a Vault Agent would leave it.
      volumes: [{name: agent, secret: {secretName: vault-token, defaultMode: 0640}}]
      containers:
        - name: helm-admin-token-issuer-proxy
          {{- with .Values.adminIssuerProxy.image }}
          image: {{ .registry }}/{{ .repository }}:{{ .tag }}
          {{- end }}
          imagePullPolicy: Never
          env:
            - {name: LISTEN_ADDR, value: ":8080"}
            - {name: ROLE, value: admin-issuer-proxy}
            - {name: SERVICE_METADATA_URL, value: "http://api-keys:8080/v1/services"}
            - {name: SIGN_PATH, value: services/nvcf-api/jwt/sign}
            - {name: VAULT_ADDR, value: "http://openbao:8080"}
            - {name: VAULT_TOKEN_FILE, value: /vault/secrets/token}
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {httpGet: {path: /healthz, port: 8080}}
          readinessProbe: {{ toJson .Values.adminIssuerProxy.readinessProbe }}
          # The image's HEALTHCHECK, which Kubernetes would not otherwise run.
          startupProbe: {exec: {command: [token-issuer-proxy, probe]}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 30}
          resources: {limits: {cpu: 100m, memory: 128Mi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: agent, mountPath: /vault/secrets}]

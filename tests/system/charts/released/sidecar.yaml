# Values that a release of version 0.1.0 stored, then what that version rendered. Never regenerate this.
chart: sidecar-example
values:
  tokenIssuer:
    readinessProbe: {periodSeconds: 5}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: test}
spec:
  selector:
    matchLabels: {app: test}
  template:
    metadata:
      annotations: null
      labels: {app: test}
    spec:
      containers:
      - command: [sh, -c, 'ask() { curl -sS -X POST -o /dev/null -w "$1: HTTP %{http_code}\n" "$TOKEN_URL"; }

            trap ''sleep 3; ask draining; exit'' TERM

            ask starting

            while sleep 1; do :; done

            ']
        env:
        - {name: TOKEN_URL, value: 'http://127.0.0.1:8180/v1/admin/keys'}
        image: curlimages/curl:8.11.1
        name: application
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile: {type: RuntimeDefault}
      initContainers:
      - env:
        - {name: LISTEN_ADDR, value: '127.0.0.1:8180'}
        - {name: MAX_CONNECTIONS, value: '1024'}
        - {name: PROBE_ADDR, value: ':8181'}
        - {name: RATE_LIMIT, value: '100'}
        - {name: SERVICE_METADATA_URL, value: 'http://api-keys:8080/v1/services'}
        - {name: SIGNING_KEY_FILE, value: /run/token-issuer-keys/keys.pem}
        - {name: TOKEN_ISSUER, value: 'http://127.0.0.1:8180'}
        image: localhost/token-issuer-proxy:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet: {path: /livez, port: 8181}
          periodSeconds: 10
          timeoutSeconds: 3
        name: token-issuer-proxy
        resources:
          limits: {memory: 64Mi}
          requests: {cpu: 10m, memory: 16Mi}
        restartPolicy: Always
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
          runAsGroup: 1000
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile: {type: RuntimeDefault}
        startupProbe:
          failureThreshold: 60
          httpGet: {path: /livez, port: 8181}
          periodSeconds: 1
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {mountPath: /run/token-issuer-keys, name: token-issuer-keys, readOnly: true}
      - args: [probe, --wait]
        env:
        - {name: PROBE_ADDR, value: '127.0.0.1:8181'}
        image: localhost/token-issuer-proxy:0.1.0
        imagePullPolicy: IfNotPresent
        name: token-issuer-wait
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
      volumes:
      - name: token-issuer-keys
        secret:
          items:
          - {key: keys.pem, path: keys.pem}
          secretName: signing-keys

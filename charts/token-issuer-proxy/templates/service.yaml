apiVersion: v1
kind: Service
metadata: {{- include "token-issuer-proxy.metadata" . | nindent 2 }}
spec:
  selector: {{- include "token-issuer-proxy.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: probes, port: 8081, targetPort: probes}

apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name | quote }}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name | quote }}}
spec:
  selector: {app: {{ .Release.Name | quote }}}
  ipFamilyPolicy: PreferDualStack
  ports: [{port: 8080, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name | quote }}}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: server
          image: docker.io/nginxinc/nginx-unprivileged:1.28
          command:
            - sh
            - -ec
            - |
              answer='return 200 "Hello, $http_x_auth_subject.\n"'
              cat >/tmp/nginx.conf <<END
              daemon off; pid /tmp/nginx.pid; events {}
              http {
                access_log off;
                client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
                uwsgi_temp_path /tmp; scgi_temp_path /tmp;
                server {
                  listen $HOST:8080;
                  location = /healthz { return 200; }
                  location / { $([ "$BACKEND" ] && echo "proxy_pass $BACKEND" || printf %s "$answer"); }
                }
              }
              END
              exec nginx -e stderr -c /tmp/nginx.conf
          env:
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          # A Service sends requests to a pod for a moment after the pod is told to stop.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}

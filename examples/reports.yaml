# A service behind a gate, for docs/tutorial-kubernetes.md. docs/gates.md explains the gateway's configuration.
apiVersion: v1
kind: ConfigMap
metadata: {name: reports}
data:
  gateway.conf: |
    daemon off;
    pid /tmp/gateway.pid;
    events {}
    http {
      include /config/common.conf;
      upstream token-issuer {
        server token-issuer-proxy.auth.svc:8080;
        keepalive 8;
      }
      server {
        listen 8080;
        large_client_header_buffers 4 32k;

        location / {
          auth_request /_gate;
          auth_request_set $gate_token $upstream_http_authorization;
          auth_request_set $gate_subject $upstream_http_x_auth_subject;
          auth_request_set $gate_scopes $upstream_http_x_auth_scopes;
          auth_request_set $gate_retry $upstream_http_retry_after;
          error_page 500 = @unavailable;

          proxy_set_header Authorization $gate_token;
          proxy_set_header X-Auth-Subject $gate_subject;
          proxy_set_header X-Auth-Scopes $gate_scopes;
          proxy_pass http://127.0.0.1:9000;
        }

        location = /_gate {
          internal;
          proxy_pass http://token-issuer/auth/reports;
          proxy_http_version 1.1;
          proxy_set_header Connection "";
          proxy_pass_request_body off;
          proxy_set_header Content-Length "";
          proxy_buffer_size 32k;
          proxy_buffers 4 32k;
        }

        location @unavailable {
          add_header Retry-After $gate_retry always;
          return 503;
        }
      }
    }
  # This stands for your application. It listens on loopback, so that only the gateway can reach it.
  application.conf: |
    daemon off;
    pid /tmp/application.pid;
    events {}
    http {
      include /config/common.conf;
      server {
        listen 127.0.0.1:9000;
        return 200 "Hello, $http_x_auth_subject. You may: $http_x_auth_scopes.\n";
      }
    }
  common.conf: |
    access_log off;
    client_body_temp_path /tmp;
    proxy_temp_path /tmp;
    fastcgi_temp_path /tmp;
    uwsgi_temp_path /tmp;
    scgi_temp_path /tmp;
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports}
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gateway
          image: docker.io/nginxinc/nginx-unprivileged:1.28
          command: [nginx, -e, stderr, -c, /config/gateway.conf]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          volumeMounts: [{name: config, mountPath: /config}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: application
          image: docker.io/nginxinc/nginx-unprivileged:1.28
          command: [nginx, -e, stderr, -c, /config/application.conf]
          volumeMounts: [{name: config, mountPath: /config}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - name: config
          configMap: {name: reports}
---
apiVersion: v1
kind: Service
metadata: {name: reports}
spec:
  selector: {app: reports}
  ports: [{port: 8080}]

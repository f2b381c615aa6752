# A service behind a gate. docs/gates.md runs it, and explains the gateway's configuration.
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
      map $http_upgrade $gate_upgrade {
        ~*^websocket$ websocket;
        default "";
      }
      map $gate_upgrade $gate_connection {
        websocket upgrade;
        default close;
      }

      server {
        listen 8080;
        client_max_body_size 100m;
        large_client_header_buffers 4 64k;

        set $token_issuer token-issuer-proxy.auth.svc.cluster.local:8080;
        # On OpenShift, this is dns-default.openshift-dns.svc.cluster.local.
        resolver kube-dns.kube-system.svc.cluster.local valid=5s;

        location / {
          auth_request /_gate;
          auth_request_set $gate_token $upstream_http_authorization;
          auth_request_set $gate_subject $upstream_http_x_auth_subject;
          auth_request_set $gate_scopes $upstream_http_x_auth_scopes;
          auth_request_set $gate_challenge $upstream_http_www_authenticate;
          auth_request_set $gate_retry $upstream_http_retry_after;
          error_page 403 = @forbidden;
          error_page 500 = @unavailable;

          proxy_set_header Authorization $gate_token;
          proxy_set_header X-Auth-Subject $gate_subject;
          proxy_set_header X-Auth-Scopes $gate_scopes;
          proxy_http_version 1.1;
          proxy_set_header Upgrade $gate_upgrade;
          proxy_set_header Connection $gate_connection;
          proxy_read_timeout 1h;
          proxy_pass http://127.0.0.1:9000;
        }

        location = /_gate {
          internal;
          client_max_body_size 0;
          proxy_pass http://$token_issuer/auth/reports;
          proxy_pass_request_body off;
          proxy_pass_request_headers off;
          proxy_set_header Authorization $http_authorization;
          proxy_set_header Content-Length "";
          proxy_connect_timeout 2s;
          proxy_read_timeout 10s;
          resolver_timeout 2s;
          proxy_buffer_size 32k;
          proxy_buffers 4 32k;
        }

        location @forbidden {
          add_header WWW-Authenticate $gate_challenge always;
          return 403;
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
        client_max_body_size 100m;
        large_client_header_buffers 4 64k;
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

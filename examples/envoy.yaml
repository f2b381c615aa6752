# Envoy on port 8000 asks the gate "reports" at the proxy on 8080, and passes requests on to a service on 9000.
#
# THIS CONFIGURATION HAS NOT BEEN RUN. The tests only send the proxy requests shaped like Envoy's: they have the
# client's method and no body, append the client's path and query to the gate's path, and reuse the connection.
#
# Envoy treats the proxy's 503 as an error, and status_on_error makes it answer 503 instead of 403. With
# failure_mode_allow, it would admit the request. The timeout must be longer than the 2 s that the proxy may wait
# for an issuer.
static_resources:
  listeners:
    - address:
        socket_address: {address: 127.0.0.1, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: reports
                common_http_protocol_options:
                  headers_with_underscores_action: DROP_HEADER
                route_config:
                  request_headers_to_remove: [x.auth.subject, x.auth-subject, x-auth.subject,
                                              x.auth.scopes, x.auth-scopes, x-auth.scopes]
                  virtual_hosts:
                    - name: reports
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: reports}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: false
                      status_on_error: {code: ServiceUnavailable}
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:8080", cluster: token-issuer, timeout: 5s}
                        path_prefix: /auth/reports
                        authorization_response:
                          allowed_upstream_headers:
                            patterns: [{exact: authorization}, {exact: x-auth-subject}, {exact: x-auth-scopes}]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: token-issuer
      load_assignment:
        cluster_name: token-issuer
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}
    - name: reports
      load_assignment:
        cluster_name: reports
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}

proxy_sources += files(
  'connections.c',
  'request.c',
  'server.c',
  'tls_server.c',
)

proxy_sources += files(
  'request.c',
  'server.c',
  'stream.c',
  'tls_server.c',
)

proxy_sources += files(
  'exchange.c',
  'flow.c',
  'kept_certificate.c',
  'relay.c',
  'request.c',
  'server.c',
  'stream.c',
  'tls_server.c',
  'upstream.c',
)

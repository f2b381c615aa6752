proxy_sources += files(
  'admin_keys.c',
  'call.c',
  'certificates.c',
  'discovery.c',
  'gate.c',
  'health.c',
  'introspect.c',
  'metrics.c',
  'routes.c',
  'token_call.c',
  'token_endpoint.c',
  'view.c',
)

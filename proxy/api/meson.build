proxy_sources += files(
  'admin_keys.c',
  'discovery.c',
  'gate.c',
  'health.c',
  'metrics.c',
  'routes.c',
  'token_call.c',
  'token_endpoint.c',
)

proxy_sources += files(
  'admissions.c',
  'callers.c',
  'guards.c',
  'introspection.c',
  'issuance.c',
  'kept_token.c',
  'rate_limit.c',
  'ration.c',
)

proxy_sources += files(
  'admissions.c',
  'callers.c',
  'certification.c',
  'guards.c',
  'introspection.c',
  'issuance.c',
  'kept_token.c',
  'rate_limit.c',
  'ration.c',
)

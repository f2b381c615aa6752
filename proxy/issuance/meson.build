proxy_sources += files(
  'admissions.c',
  'issuance.c',
  'kept_token.c',
  'rate_limit.c',
  'ration.c',
)

proxy_sources += files(
  'admissions.c',
  'issuance.c',
  'rate_limit.c',
  'ration.c',
)

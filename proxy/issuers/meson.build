proxy_sources += files(
  'issuer.c',
  'issuer_set.c',
)

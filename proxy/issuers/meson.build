proxy_sources += files(
  'issuer.c',
)

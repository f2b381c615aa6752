proxy_sources += files(
  'trust.c',
)

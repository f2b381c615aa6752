proxy_sources += files(
  'metadata.c',
  'service.c',
)

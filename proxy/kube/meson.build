proxy_sources += files(
  'cluster.c',
)

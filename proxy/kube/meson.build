proxy_sources += files(
  'client.c',
  'cluster.c',
)

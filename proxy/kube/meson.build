proxy_sources += files(
  'client.c',
  'cluster.c',
  'event_reader.c',
  'watch.c',
)

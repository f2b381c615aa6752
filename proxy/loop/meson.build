proxy_sources += files(
  'authorities.c',
  'dependency.c',
  'health.c',
  'loop.c',
  'resolver.c',
  'scheduler.c',
  'tick.c',
  'tls_files.c',
  'watch.c',
  'worker.c',
)

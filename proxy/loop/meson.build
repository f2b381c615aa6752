proxy_sources += files(
  'ca_pool.c',
  'dependency.c',
  'epoll_pin.c',
  'health.c',
  'loop.c',
  'scheduler.c',
  'tick.c',
  'tls_files.c',
  'watch.c',
  'worker.c',
)

proxy_sources += files(
  'document.c',
  'failure.c',
  'fetch.c',
  'fetch_reply.c',
  'fetcher.c',
  'http_proxy.c',
  'multi.c',
  'pool.c',
  'wait_for.c',
)

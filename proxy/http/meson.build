proxy_sources += files(
  'head.c',
  'hop.c',
  'reader.c',
  'writer.c',
)

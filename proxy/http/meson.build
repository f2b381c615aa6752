proxy_sources += files(
  'head.c',
  'reader.c',
  'writer.c',
)

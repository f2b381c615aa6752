proxy_sources += files(
  'token_files.c',
  'token_format.c',
)

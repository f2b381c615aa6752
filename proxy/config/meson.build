proxy_sources += files(
  'environment.c',
  'forward_list.c',
  'setting_parsers.c',
  'settings.c',
  'token_file_list.c',
  'validate.c',
)

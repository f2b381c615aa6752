proxy_sources += files(
  'app_probe_list.c',
  'environment.c',
  'forward_list.c',
  'modes.c',
  'setting_parsers.c',
  'settings.c',
  'token_file_list.c',
  'validate.c',
  'validate_services.c',
)

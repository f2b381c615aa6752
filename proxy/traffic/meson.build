proxy_sources += files(
  'forward.c',
  'guard.c',
  'guard_certificate.c',
  'guard_report.c',
  'guard_tokens.c',
  'listener_certificate.c',
  'view_keeper.c',
)

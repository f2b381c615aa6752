proxy_sources += files(
  'forward.c',
  'guard.c',
  'guard_report.c',
  'guard_tokens.c',
  'view_keeper.c',
)

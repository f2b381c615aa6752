proxy_sources += files(
  'guard.c',
  'guard_report.c',
  'guard_tokens.c',
  'view_keeper.c',
)

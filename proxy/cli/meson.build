proxy_sources += files(
  'app.c',
  'app_signer.c',
  'check.c',
  'command.c',
  'explain.c',
  'help.c',
  'lifecycle.c',
  'probe.c',
  'rotate.c',
  'serve.c',
  'test.c',
  'token.c',
)

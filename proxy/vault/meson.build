proxy_sources += files(
  'client.c',
  'http.c',
  'login.c',
  'reply.c',
  'token.c',
)

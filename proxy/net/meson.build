proxy_sources += files(
  'address.c',
  'form.c',
  'url.c',
)

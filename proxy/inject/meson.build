proxy_sources += files(
  'annotations.c',
  'inject.c',
  'review.c',
  'sidecar.c',
)

proxy_sources += files(
  'configmap_source.c',
  'file_source.c',
  'in_force.c',
  'salvage.c',
  'views.c',
)

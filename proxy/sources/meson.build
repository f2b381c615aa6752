proxy_sources += files(
  'file_source.c',
  'in_force.c',
  'salvage.c',
  'views.c',
)

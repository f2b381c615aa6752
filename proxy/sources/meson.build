proxy_sources += files(
  'access_policies.c',
  'configmap_source.c',
  'errands.c',
  'file_source.c',
  'in_force.c',
  'policy_set.c',
  'policy_status.c',
  'salvage.c',
  'sorted_set.c',
  'views.c',
)

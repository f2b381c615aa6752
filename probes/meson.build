probes_sources = files(
  'backoff.c',
  'dependency.c',
  'notify.c',
  'policies.c',
  'probe.c',
  'readiness.c',
)

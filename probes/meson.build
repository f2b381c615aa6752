probes_sources = files(
  'backoff.c',
  'dependency_machine.c',
  'notify.c',
  'policies.c',
  'probe.c',
  'readiness.c',
)

proxy_sources += files(
  'certificates.c',
  'file_store.c',
  'key_ring.c',
  'key_ring_json.c',
  'key_store.c',
  'secret_store.c',
)

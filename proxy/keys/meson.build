proxy_sources += files(
  'file_store.c',
  'key_ring.c',
  'key_ring_json.c',
  'revocation.c',
  'ring_keeper.c',
  'secret_store.c',
  'stored_ring.c',
)

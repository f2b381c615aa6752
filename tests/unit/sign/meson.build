unit_tests += {
  'key_ring': files('test_key_ring.c'),
  'key_simulation': files('test_key_simulation.c'),
  'mint_record': files('test_mint_record.c'),
  'oauth_reply': files('test_oauth_reply.c'),
  'transit_key': files('test_transit_key.c'),
  'vault_reply': files('test_vault_reply.c'),
}

unit_tests += {
  'mint_record': files('test_mint_record.c'),
  'oauth_reply': files('test_oauth_reply.c'),
  'transit_key': files('test_transit_key.c'),
  'vault_reply': files('test_vault_reply.c'),
}

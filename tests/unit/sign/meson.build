unit_tests += {
  'mint_record': files('test_mint_record.c'),
  'transit_key': files('test_transit_key.c'),
  'vault_reply': files('test_vault_reply.c'),
}

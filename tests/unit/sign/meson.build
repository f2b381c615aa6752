unit_tests += {'transit_key': files('test_transit_key.c'), 'vault_reply': files('test_vault_reply.c')}

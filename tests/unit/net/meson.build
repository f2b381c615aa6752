unit_tests += {
  'addresses': files('test_addresses.c'),
  'fetch': files('test_fetch.c'),
}

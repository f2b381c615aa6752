unit_tests += {
  'addresses': files('test_addresses.c'),
  'fetch': files('test_fetch.c'),
  'no_proxy': files('test_no_proxy.c'),
}

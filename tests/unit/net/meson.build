unit_tests += {
  'addresses': files('test_addresses.c'),
}

unit_tests += {
  'key_refresh': files('test_key_refresh.c'),
}

unit_tests += {
  'clock': files('test_clock.c'),
  'json': files('test_json.c'),
}

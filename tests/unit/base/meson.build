unit_tests += {
  'time_text': files('test_time_text.c'),
  'json': files('test_json.c'),
}

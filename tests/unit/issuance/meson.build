unit_tests += {
  'admissions': files('test_admissions.c'),
  'rate_limit': files('test_rate_limit.c'),
}

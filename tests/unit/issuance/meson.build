unit_tests += {
  'admissions': files('test_admissions.c'),
  'decision': files('test_decision.c'),
  'rate_limit': files('test_rate_limit.c'),
}

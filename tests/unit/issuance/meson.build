unit_tests += {
  'admissions': files('test_admissions.c'),
  'certificates': files('test_certificates.c'),
  'rate_limit': files('test_rate_limit.c'),
}

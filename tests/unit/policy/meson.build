unit_tests += {
  'decision': files('test_decision.c'),
  'patterns': files('test_patterns.c'),
  'requests': files('test_requests.c'),
  'rules': files('test_rules.c'),
  'service_tokens': files('test_service_tokens.c'),
  'template': files('test_template.c'),
  'trust_file': files('test_trust_file.c'),
}

unit_tests += {
  'decision': files('test_decision.c'),
  'patterns': files('test_patterns.c'),
  'rules': files('test_rules.c'),
  'template': files('test_template.c'),
  'trust_file': files('test_trust_file.c'),
}

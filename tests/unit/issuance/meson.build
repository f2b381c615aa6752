unit_tests += {'decision': files('test_decision.c'), 'rate_limit': files('test_rate_limit.c')}

unit_tests += {'rate_limit': files('test_rate_limit.c')}

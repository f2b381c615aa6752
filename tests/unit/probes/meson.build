unit_tests += {
  'dependency': files('test_dependency.c'),
  'simulation': files('test_simulation.c'),
}

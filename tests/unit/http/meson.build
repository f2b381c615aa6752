unit_tests += {'http': files('test_http.c')}

executable('print_transcripts', 'print_transcripts.c', dependencies: proxy)

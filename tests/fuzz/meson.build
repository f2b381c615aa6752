support = files('fuzz.c')
targets = []
names = [
  'admission', 'certificate_request',
  'base64url', 'ca_store', 'form', 'http', 'json', 'jwk', 'jwt', 'key_store', 'oauth', 'relay', 'services',
  'template', 'token_files', 'trust_file', 'values', 'vault', 'view', 'watch_events',
]
foreach name : names
  source = files('fuzz_' + name + '.c')
  targets += source
  if get_option('fuzz')
    executable('fuzz_' + name, source, support, dependencies: proxy, link_args: '-fsanitize=fuzzer')
  endif
endforeach

# Never built: it gives clang-tidy the compile commands where there is no libFuzzer.
if not get_option('fuzz')
  static_library('fuzz_targets', targets, support, dependencies: proxy, build_by_default: false)
endif

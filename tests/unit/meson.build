# Each folder adds its tests: a name, and the file that defines add_tests().
unit_tests = {}
foreach folder : ['probes', 'base', 'http', 'jose', 'net', 'policy', 'issuers', 'sign', 'issuance']
  subdir(folder)
endforeach

check = dependency('check', include_type: 'system')
runner = static_library('runner', 'runner.c', dependencies: check)
foreach name, source : unit_tests
  test(
    name,
    executable('test_' + name, source, link_with: runner, dependencies: [proxy, check]),
    env: {'VECTORS_DIR': meson.project_source_root() / '..' / 'shared' / 'vectors'},
    timeout: 300,
  )
endforeach

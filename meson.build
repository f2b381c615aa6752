project(
  'token-issuer-proxy',
  'c',
  # After a change, run scripts/version --write.
  version: '0.3.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c17', 'warning_level=2', 'b_pie=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DVERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wcast-qual',
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wwrite-strings',
    '-Wno-format-nonliteral',
    '-Wno-format-truncation',
    '-fcf-protection',
    '-fno-plt',
    '-fstack-clash-protection',
    '-fstack-protector-strong',
  ),
  language: 'c',
)
# Fortification needs the optimiser, and hides calls from the sanitisers.
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
# A token passes through many small functions in many files. Clang would need a linker plugin for this.
if get_option('buildtype') == 'release' and cc.get_id() == 'gcc'
  add_project_arguments('-flto=auto', language: 'c')
  add_project_link_arguments('-flto=auto', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

libcurl = dependency('libcurl', version: '>= 7.87')
libraries = [
  libcurl,
  dependency('libevent', version: '>= 2.1.12'),
  dependency('json-c', version: '>= 0.16', include_type: 'system'),
  dependency('openssl', version: '>= 3.0'),
]

subdir('probes')
subdir('proxy')

# probes/ is built without proxy/ on its include path, so it cannot come to depend on it.
probes = static_library('probes', probes_sources, dependencies: libcurl)
includes = include_directories('.', 'proxy')
proxy = declare_dependency(
  link_with: [static_library('proxy', proxy_sources, include_directories: includes, dependencies: libraries), probes],
  include_directories: includes,
  dependencies: libraries,
)

binary = executable('token-issuer-proxy', 'proxy/main.c', dependencies: proxy, install: true)
install_data('schema/trust-file.schema.json', install_dir: get_option('datadir') / meson.project_name())

subdir('packaging')

if get_option('tests')
  subdir('tests/unit')
endif
if get_option('tests') or get_option('fuzz')
  subdir('tests/fuzz')
endif

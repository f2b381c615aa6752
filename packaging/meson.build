# systemd reads these two folders below both /usr and /usr/local, whatever libdir is.
configure_file(
  input: 'token-issuer-proxy.service.in',
  output: '@BASENAME@',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
install_data('token-issuer-proxy.conf', install_dir: 'lib/sysusers.d')

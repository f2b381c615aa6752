proxy_sources += files(
  'key_signer.c',
  'managed_signer.c',
  'oauth.c',
  'oauth_reason.c',
  'oauth_signer.c',
  'plugin_signer.c',
  'signer.c',
  'transit.c',
  'transit_signer.c',
  'vault_check.c',
)

proxy_sources += files(
  'base64url.c',
  'claims.c',
  'jwk.c',
  'jwks.c',
  'jws.c',
  'jwt.c',
)

unit_tests += {
  'base64url': files('test_base64url.c'),
  'jwks_parse': files('test_jwks_parse.c'),
  'jws': files('test_jws.c'),
  'jwt': files('test_jwt.c'),
  'vectors': files('test_vectors.c'),
}

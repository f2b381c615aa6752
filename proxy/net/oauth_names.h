/* What both our token endpoint and the oauth signer call grants and tokens (RFC 7523, RFC 8693). */
#pragma once

#define GRANT_TYPE_EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"
#define GRANT_TYPE_CLIENT "client_credentials"
#define GRANT_TYPE_BEARER "urn:ietf:params:oauth:grant-type:jwt-bearer"
#define TOKEN_TYPE(name) "urn:ietf:params:oauth:token-type:" name
#define ASSERTION_TYPE "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"

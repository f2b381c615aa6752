/* The system's CA certificates, parsed once for all fetches. libcurl would hold a copy for each pool. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "base/memory.h"

/* Makes `context` trust them. False if the file that libcurl was built to use cannot be read. */
MUST_CHECK bool system_roots_apply(SSL_CTX *context);

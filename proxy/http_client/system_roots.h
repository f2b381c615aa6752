/* The system's CA certificates, parsed once for all fetches. libcurl would hold a copy for each pool. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "base/memory.h"

/* Makes `context` trust them; false if there are none. As in Go, they are those of a file and of some
 * directories: SSL_CERT_FILE replaces the usual file, and SSL_CERT_DIR the usual directories. */
MUST_CHECK bool system_roots_apply(SSL_CTX *context);

bool system_roots_are_replaced(void); /* by either variable */

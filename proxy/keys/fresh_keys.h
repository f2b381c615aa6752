/* Makes the keys that a key ring takes in. */
#pragma once

#include <stdatomic.h>

#include "jose/jwks.h"

/* An RSA key takes many seconds with little CPU, so this suits a thread. It fails soon once `stop` is set. */
MUST_CHECK bool fresh_keys_make(bool rsa, struct jwk *fresh, size_t count, atomic_bool *stop);

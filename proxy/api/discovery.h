/* What a verifier needs to check our tokens. */
#pragma once

#include "api/api.h"

void serve_discovery(const struct call *call);
void serve_jwks(const struct call *call);

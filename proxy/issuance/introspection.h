/* Whether a token of ours is still good (RFC 7662). */
#pragma once

#include "issuance/issuance.h"

/* The request holds that token. The answer is the JSON of section 2.2, and a refusal means that we cannot
 * tell. */
extern const struct inquiry_type introspection_inquiry;

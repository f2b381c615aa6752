/* Who may guard a service. Whatever a guard asks for starts with this inquiry. */
#pragma once

#include "issuance/issuance.h"

#define WAITING_FOR_CA "waiting for the CA; try again, and see /readyz?verbose for why"

/* Its requester names the service, and the request holds the guard's identity. After it has passed, and until
 * control returns to the loop, the service exists and our keys and any CA are current. */
extern const struct inquiry_type guard_inquiry;

/* That one, and then a chain for the key of the request's `certificate_request`. There must be a CA. */
extern const struct inquiry_type certificate_inquiry;

/* Who may guard a service. Whatever a guard asks for starts with this inquiry. */
#pragma once

#include "issuance/issuance.h"

/* Its requester names the service, and the request holds the guard's identity. After it has passed, and until
 * control returns to the loop, the service exists and our keys are current. */
extern const struct inquiry_type guard_inquiry;

/* The files that show an OAuth server who we are. */
#pragma once

#include "sign/oauth.h"

/* Afresh for each request, since the kubelet rotates them. One that is not set stays empty. */
MUST_CHECK bool oauth_credentials_read(const struct oauth_options *options, struct text *identity,
                                       struct text *secret, struct oauth_failure *failure);

/* Adds to `error` the settings of those that are set. */
void oauth_credentials_name(const struct oauth_options *options, struct error *error);

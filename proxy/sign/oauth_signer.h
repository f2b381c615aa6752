/* Holds no key: it shows our identity to an OAuth server, and keeps the tokens that it gets. */
#pragma once

#include "sign/oauth.h"

/* Call its type's `keep` before the loop runs, for the vital tokens first. The first of those decides whether
 * it is ready. While nothing is kept, it has no dependency. */
struct signer *oauth_signer_new(struct loop *loop, const struct oauth_options *options, struct error *error);

extern const struct signer_type oauth_signer_type;

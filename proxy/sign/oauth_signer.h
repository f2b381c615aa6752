/* Holds no key: it shows our identity to an OAuth server, and keeps the tokens that it gets. */
#pragma once

#include "sign/oauth.h"

/* What is pointed to must outlast the signer. Each string but `url` may be NULL. */
struct oauth_options {
    const char *url;
    enum oauth_grant_type grant;
    enum oauth_client_auth auth;
    const char *identity_file;
    const char *client_id;
    const char *secret_file;
    const char *ca_file;
    const struct form *params;
    /* Only for our own issuer. Each token in hand is checked there, and no answer ends the process. */
    const char *introspection_url;
    int64_t check_interval_ms;
    struct signer_options common;
};

/* Call its type's `keep` before the loop runs, for the vital tokens first. The first of those decides whether
 * it is ready. While nothing is kept, it has no dependency. */
struct signer *oauth_signer_new(struct loop *loop, const struct oauth_options *options, struct error *error);

extern const struct signer_type oauth_signer_type;

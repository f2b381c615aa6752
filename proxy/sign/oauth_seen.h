/* Remembers when an OAuth server said that its tokens end, since it may hand one out again. */
#pragma once

#include <openssl/sha.h>

#include "base/clock.h"
#include "sign/oauth.h"

enum { MAX_SEEN = 256 };

/* The soonest end that was stated for a token. */
struct seen {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct instant at;
    int64_t life_ms;
};

/* It starts zeroed. */
struct oauth_seen {
    struct seen ring[MAX_SEEN];
    size_t count;
};

/* A token that comes again never gains life. Returns whether an earlier statement cut it short. */
bool oauth_limit_life(struct oauth_seen *all, struct instant now, struct oauth_token *token);

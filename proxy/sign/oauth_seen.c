#include "sign/oauth_seen.h"

bool oauth_limit_life(struct oauth_seen *all, struct instant now, struct oauth_token *token)
{
    struct seen news = { .at = now, .life_ms = token->life_ms };
    SHA256((const unsigned char *)token->value, strlen(token->value), news.digest);
    for (struct seen *seen = all->ring; seen < all->ring + MAX_SEEN; seen++) {
        if (memcmp(seen->digest, news.digest, sizeof news.digest) != 0)
            continue;
        /* A server that counts down knows better than our wall clock, which may have been set. */
        bool counts_down = !token->life_is_guessed && token->life_ms < seen->life_ms;
        int64_t left_ms = seen->life_ms - (counts_down ? now.monotonic_ms - seen->at.monotonic_ms
                                                       : instant_elapsed_ms(seen->at, now));
        int64_t stated_ms = token->life_ms;
        if (token->says_zero && token->life_is_guessed)
            token->life_ms = seen->life_ms = 0;
        else if (left_ms <= token->life_ms)
            token->life_ms = left_ms;
        else if (!token->life_is_guessed)
            *seen = news;
        return token->life_ms < stated_ms;
    }
    if (!token->life_is_guessed)
        all->ring[all->count++ % MAX_SEEN] = news;
    return false;
}

#include "issuance/rate_limit.h"

#include <event2/util.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { SETS = 512, WAYS = 8 };
#define SECOND_NS INT64_C(1000000000)

struct bucket {
    uint64_t caller;
    int64_t full_at_ns; /* one number says how much is in it; the past means full */
};

struct rate_limit {
    int64_t cost_ns;
    unsigned char secret[16]; /* so that nobody can choose a name that shares another's bucket */
    EVP_MD *sha256;
    EVP_MD_CTX *hash;
    struct bucket tables[2][SETS][WAYS];
};

struct rate_limit *rate_limit_new(int64_t per_second)
{
    struct rate_limit *limit = memory_new(1, sizeof *limit);
    limit->cost_ns = SECOND_NS / per_second;
    evutil_secure_rng_get_bytes(limit->secret, sizeof limit->secret);
    limit->sha256 = must_have(EVP_MD_fetch(NULL, "SHA256", NULL));
    limit->hash = must_have(EVP_MD_CTX_new());
    return limit;
}

void rate_limit_free(struct rate_limit *limit)
{
    if (!limit)
        return;
    EVP_MD_CTX_free(limit->hash);
    EVP_MD_free(limit->sha256);
    memory_free(limit);
}

static uint64_t identify(struct rate_limit *limit, const char *issuer, const char *name)
{
    uint64_t digest[EVP_MAX_MD_SIZE / sizeof(uint64_t)];
    if (!EVP_DigestInit_ex(limit->hash, limit->sha256, NULL) ||
        !EVP_DigestUpdate(limit->hash, limit->secret, sizeof limit->secret) ||
        !EVP_DigestUpdate(limit->hash, issuer, strlen(issuer) + 1) ||
        !EVP_DigestUpdate(limit->hash, name, strlen(name)) ||
        !EVP_DigestFinal_ex(limit->hash, (unsigned char *)digest, NULL))
        abort(); /* out of memory */
    return digest[0];
}

/* A newcomer replaces the fullest bucket, whose owner loses least by being forgotten. */
static struct bucket *find_bucket(struct bucket *set, uint64_t caller)
{
    struct bucket *fullest = set;
    for (struct bucket *bucket = set; bucket < set + WAYS; bucket++) {
        if (bucket->caller == caller)
            return bucket;
        if (bucket->full_at_ns < fullest->full_at_ns)
            fullest = bucket;
    }
    *fullest = (struct bucket){ .caller = caller };
    return fullest;
}

int rate_limit_take(struct rate_limit *limit, const char *issuer, const char *name, int64_t now_us)
{
    return rate_limit_take_part(limit, issuer, name, 1, now_us);
}

int rate_limit_take_part(struct rate_limit *limit, const char *issuer, const char *name, int parts,
                         int64_t now_us)
{
    uint64_t caller = identify(limit, issuer ? issuer : "", name);
    struct bucket *bucket = find_bucket(limit->tables[issuer != NULL][caller % SETS], caller);
    int64_t now = now_us * 1000;
    int64_t full_at = (bucket->full_at_ns > now ? bucket->full_at_ns : now) + limit->cost_ns / parts;
    int64_t overdrawn = full_at - now - 2 * SECOND_NS;
    if (overdrawn > 0)
        return (int)((overdrawn + SECOND_NS - 1) / SECOND_NS);
    bucket->full_at_ns = full_at;
    return 0;
}

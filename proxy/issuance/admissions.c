#include "issuance/admissions.h"

#include <event2/util.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { WAYS = 8, SETS = ADMISSIONS_MAX_COUNT / WAYS };

struct entry {
    struct admission_key key;
    struct instant until;
    size_t size;
    uint64_t value[];
};

struct admissions {
    unsigned char secret[16]; /* so that nobody can choose a token that lands in another's set */
    EVP_MD *sha256;
    EVP_MD_CTX *hash;
    size_t bytes;
    size_t hand; /* the next to go when bytes are short */
    struct entry *entries[ADMISSIONS_MAX_COUNT];
};

struct admissions *admissions_new(void)
{
    struct admissions *table = memory_new(1, sizeof *table);
    evutil_secure_rng_get_bytes(table->secret, sizeof table->secret);
    table->sha256 = must_have(EVP_MD_fetch(NULL, "SHA256", NULL));
    table->hash = must_have(EVP_MD_CTX_new());
    return table;
}

static void forget(struct admissions *table, size_t place)
{
    if (!table->entries[place])
        return;
    table->bytes -= table->entries[place]->size;
    memory_free(table->entries[place]);
    table->entries[place] = NULL;
}

void admissions_clear(struct admissions *table)
{
    for (size_t place = 0; table->bytes > 0; place++)
        forget(table, place);
}

void admissions_free(struct admissions *table)
{
    if (!table)
        return;
    admissions_clear(table);
    EVP_MD_CTX_free(table->hash);
    EVP_MD_free(table->sha256);
    memory_free(table);
}

struct admission_key admissions_key(struct admissions *table, const char *name, const char *token,
                                    size_t length)
{
    struct admission_key key = { { 0 } };
    if (!EVP_DigestInit_ex(table->hash, table->sha256, NULL) ||
        !EVP_DigestUpdate(table->hash, table->secret, sizeof table->secret) ||
        !EVP_DigestUpdate(table->hash, name, strlen(name) + 1) ||
        !EVP_DigestUpdate(table->hash, token, length) ||
        !EVP_DigestFinal_ex(table->hash, (unsigned char *)key.words, NULL))
        abort(); /* out of memory */
    return key;
}

static size_t first_place(const struct admission_key *key)
{
    return key->words[0] % SETS * WAYS;
}

static bool has_key(const struct entry *entry, const struct admission_key *key)
{
    return entry && memcmp(&entry->key, key, sizeof *key) == 0;
}

static int64_t ends_at(const struct entry *entry)
{
    return entry ? entry->until.monotonic_ms : INT64_MIN;
}

/* The key's own place, or else the one in its set that would be free first. */
static size_t place_for(const struct admissions *table, const struct admission_key *key)
{
    size_t first = first_place(key);
    size_t best = first;
    for (size_t place = first; place < first + WAYS; place++) {
        if (has_key(table->entries[place], key))
            return place;
        if (ends_at(table->entries[place]) < ends_at(table->entries[best]))
            best = place;
    }
    return best;
}

void admissions_add(struct admissions *table, const struct admission_key *key, const void *value, size_t size,
                    int64_t until_unix_ms, struct instant now)
{
    int64_t life_ms = until_unix_ms - now.unix_ms;
    size_t whole = sizeof(struct entry) + size;
    if (life_ms <= 0 || whole > ADMISSIONS_MAX_BYTES)
        return;
    size_t place = place_for(table, key);
    forget(table, place);
    for (; table->bytes + whole > ADMISSIONS_MAX_BYTES;
         table->hand = (table->hand + 1) % ADMISSIONS_MAX_COUNT)
        forget(table, table->hand);
    struct entry *entry = memory_new(1, whole);
    *entry = (struct entry){ *key,
                             { .unix_ms = now.unix_ms + life_ms, .monotonic_ms = now.monotonic_ms + life_ms },
                             whole };
    memcpy(entry->value, value, size);
    table->entries[place] = entry;
    table->bytes += whole;
}

void *admissions_find(const struct admissions *table, const struct admission_key *key, struct instant now)
{
    struct entry *entry = table->entries[place_for(table, key)];
    bool holds = has_key(entry, key) && now.unix_ms < entry->until.unix_ms &&
                 now.monotonic_ms < entry->until.monotonic_ms;
    return holds ? entry->value : NULL;
}

size_t admissions_bytes(const struct admissions *table)
{
    return table->bytes;
}

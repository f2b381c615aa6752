#include "keys/key_ring_json.h"

#include <openssl/pem.h>

#include "base/clock.h"
#include "base/json_write.h"
#include "base/pem.h"

enum { FORMAT_VERSION = 1, MAX_VALUES = 1000 };

#define LATEST_TIME INT64_C(221845392000) /* the year 9000, so that any sum of periods can be written */

/* Reading */

static bool expect_keys(json_object *object, const char *place, const char *const *known, struct error *error)
{
    if (!json_object_is_type(object, json_type_object))
        return fail(error, "%s must be an object", place);
    return !json_unknown_key(object, known) || fail(error, "%s has an unknown member", place);
}

static bool read_time(json_object *object, const char *name, int64_t *out, struct error *error)
{
    const char *text = json_string_member(object, name);
    return (text && timestamp_parse(text, out) && *out >= 0 && *out < LATEST_TIME) ||
           fail(error, "%s must be a time such as 2026-01-02T03:04:05Z", name);
}

/* `ring` has the keys that were read before. */
static bool read_key(json_object *object, const char *place, bool is_private, const struct key_ring *ring,
                     struct jwk *out, struct error *error)
{
    const char *name = is_private ? "private_key" : "public_key";
    const char *text = json_string_member(object, name);
    OWNED_PEM pem = { 0 };
    CLEANUP(jwk_free) struct jwk jwk = { 0 };
    if (!text || !pem_parse(text, &pem, error) || pem.key_count != 1 || pem.is_private[0] != is_private ||
        !jwk_from_key(pem.keys[0], &jwk, error))
        return fail(error, "%s.%s must be one signing key of that kind, in PEM", place, name);
    if (!same_string(jwk.kid, json_string_member(object, "kid")))
        return fail(error, "%s.kid is not that of its key", place);
    if (key_ring_has(ring, jwk.kid))
        return fail(error, "%s repeats another key", place);
    *out = jwk_copy(&jwk);
    return true;
}

static bool read_previous(json_object *list, struct key_ring *ring, struct error *error)
{
    static const char *const keys[] = { "kid", "published_until", "public_key", NULL };
    if (!json_object_is_type(list, json_type_array) || json_array_length(list) > RING_MAX_PREVIOUS)
        return fail(error, "previous must be a list of at most %d keys", RING_MAX_PREVIOUS);
    for (; ring->previous_count < json_array_length(list); ring->previous_count++) {
        json_object *entry = json_object_array_get_idx(list, ring->previous_count);
        struct ring_key *key = &ring->previous[ring->previous_count];
        if (!expect_keys(entry, "previous[]", keys, error) ||
            !read_time(entry, "published_until", &key->published_until, error) ||
            !read_key(entry, "previous[]", false, ring, &key->jwk, error))
            return false;
    }
    return true;
}

static bool read_ring(json_object *top, struct key_ring *ring, struct error *error)
{
    static const char *const keys[] = { "version",  "generation", "created_at", "revoked_at",
                                        "previous", "current",    "next",       NULL };
    static const char *const current_keys[] = { "kid", "signs_until", "published_until", "private_key",
                                                NULL };
    static const char *const next_keys[] = { "kid", "private_key", NULL };
    json_object *current = json_member(top, "current");
    json_object *next = json_member(top, "next");
    if (!json_integer(json_member(top, "generation"), &ring->generation) || ring->generation < 1)
        return fail(error, "generation must be a whole number from 1");
    return expect_keys(top, "the store", keys, error) &&
           read_time(top, "created_at", &ring->created_at, error) &&
           (!json_member(top, "revoked_at") || read_time(top, "revoked_at", &ring->revoked_at, error)) &&
           read_previous(json_member(top, "previous"), ring, error) &&
           expect_keys(current, "current", current_keys, error) &&
           read_time(current, "signs_until", &ring->signs_until, error) &&
           read_time(current, "published_until", &ring->current.published_until, error) &&
           (ring->current.published_until > ring->signs_until ||
            fail(error, "published_until must be later than signs_until")) &&
           read_key(current, "current", true, ring, &ring->current.jwk, error) &&
           expect_keys(next, "next", next_keys, error) &&
           read_key(next, "next", true, ring, &ring->next, error);
}

bool key_ring_parse(const struct text *text, struct key_ring *out, struct error *error)
{
    if (strspn(text_string(text), " \t\r\n") == text->length)
        return true;
    OWNED_JSON top = text->length <= RING_MAX_SIZE
                         ? json_parse_object(text, &(struct json_rules){ .max_values = MAX_VALUES }, error)
                         : NULL;
    int64_t version = 0;
    if (!top) /* the parser's own message may quote a key */
        error_set(error, "it is not a JSON object of at most %d KiB", RING_MAX_SIZE / 1024);
    else if (!json_integer(json_member(top, "version"), &version) || version < 1)
        error_set(error, "it has no version");
    else if (version > FORMAT_VERSION)
        return fail(error, "has version %lld, and this release reads only version %d; upgrade the proxy",
                    (long long)version, FORMAT_VERSION);
    else if (read_ring(top, out, error))
        return true;
    return fail(error,
                "is damaged: %s; restore it, or empty it so that a running replica writes its keys back",
                error->text);
}

/* Writing */

static void write_time(struct text *out, const char *name, int64_t time)
{
    json_write_member(out, name, timestamp_format(time).text);
}

/* Ends the key's object. */
static void write_key(struct text *out, const struct jwk *jwk, bool is_private)
{
    BIO *pem = must_have(BIO_new(BIO_s_secmem())); /* which is wiped */
    bool written = is_private ? PEM_write_bio_PrivateKey(pem, jwk->key, NULL, NULL, 0, NULL, NULL)
                              : PEM_write_bio_PUBKEY(pem, jwk->key);
    char *text = NULL;
    if (written && BIO_write(pem, "", 1) == 1)
        BIO_get_mem_data(pem, &text);
    json_write_member(out, "kid", jwk->kid);
    json_write_member(out, is_private ? "private_key" : "public_key", must_have(text));
    text_add(out, "}");
    BIO_free(pem);
}

void key_ring_write(const struct key_ring *ring, struct text *out)
{
    text_add(out, "{");
    json_write_integer_member(out, "version", FORMAT_VERSION);
    json_write_integer_member(out, "generation", ring->generation);
    write_time(out, "created_at", ring->created_at);
    json_write_member(out, "revoked_at", ring->revoked_at ? timestamp_format(ring->revoked_at).text : NULL);
    text_add(out, ",\"previous\":[");
    for (size_t i = 0; i < ring->previous_count; i++) {
        json_write_element(out);
        text_add(out, "{");
        write_time(out, "published_until", ring->previous[i].published_until);
        write_key(out, &ring->previous[i].jwk, false);
    }
    text_add(out, "],\"current\":{");
    write_time(out, "signs_until", ring->signs_until);
    write_time(out, "published_until", ring->current.published_until);
    write_key(out, &ring->current.jwk, true);
    text_add(out, ",\"next\":{");
    write_key(out, &ring->next, true);
    text_add(out, "}\n");
}

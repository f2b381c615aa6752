#include "keys/key_ring_json.h"

#include "base/clock.h"
#include "base/pem.h"
#include "keys/store_json.h"

/* Reading */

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
        if (!store_json_expect(entry, "previous[]", keys, error) ||
            !store_json_read_time(entry, "published_until", &key->published_until, error) ||
            !read_key(entry, "previous[]", false, ring, &key->jwk, error))
            return false;
    }
    return true;
}

static bool read_ring(json_object *top, void *out, struct error *error)
{
    static const char *const keys[] = { "version",  "generation", "created_at", "revoked_at",
                                        "previous", "current",    "next",       NULL };
    static const char *const current_keys[] = { "kid", "signs_until", "published_until", "private_key",
                                                NULL };
    static const char *const next_keys[] = { "kid", "private_key", NULL };
    struct key_ring *ring = out;
    json_object *current = json_member(top, "current");
    json_object *next = json_member(top, "next");
    if (!json_integer(json_member(top, "generation"), &ring->generation) || ring->generation < 1)
        return fail(error, "generation must be a whole number from 1");
    return store_json_expect(top, "the store", keys, error) &&
           store_json_read_time(top, "created_at", &ring->created_at, error) &&
           (!json_member(top, "revoked_at") ||
            store_json_read_time(top, "revoked_at", &ring->revoked_at, error)) &&
           read_previous(json_member(top, "previous"), ring, error) &&
           store_json_expect(current, "current", current_keys, error) &&
           store_json_read_time(current, "signs_until", &ring->signs_until, error) &&
           store_json_read_time(current, "published_until", &ring->current.published_until, error) &&
           (ring->current.published_until > ring->signs_until ||
            fail(error, "published_until must be later than signs_until")) &&
           read_key(current, "current", true, ring, &ring->current.jwk, error) &&
           store_json_expect(next, "next", next_keys, error) &&
           read_key(next, "next", true, ring, &ring->next, error);
}

bool key_ring_parse(const struct text *text, struct key_ring *out, struct error *error)
{
    return store_json_parse(text, STORE_OF_KEYS, read_ring, out, error);
}

/* Writing */

/* Ends the key's object. */
static void write_key(struct text *out, const struct jwk *jwk, bool is_private)
{
    json_write_member(out, "kid", jwk->kid);
    store_json_write_key(out, jwk->key, is_private);
    text_add(out, "}");
}

void key_ring_write(const struct key_ring *ring, struct text *out)
{
    store_json_begin(out);
    json_write_integer_member(out, "generation", ring->generation);
    store_json_write_time(out, "created_at", ring->created_at);
    json_write_member(out, "revoked_at", ring->revoked_at ? timestamp_format(ring->revoked_at).text : NULL);
    text_add(out, ",\"previous\":[");
    for (size_t i = 0; i < ring->previous_count; i++) {
        json_write_element(out);
        text_add(out, "{");
        store_json_write_time(out, "published_until", ring->previous[i].published_until);
        write_key(out, &ring->previous[i].jwk, false);
    }
    text_add(out, "],\"current\":{");
    store_json_write_time(out, "signs_until", ring->signs_until);
    store_json_write_time(out, "published_until", ring->current.published_until);
    write_key(out, &ring->current.jwk, true);
    text_add(out, ",\"next\":{");
    write_key(out, &ring->next, true);
    text_add(out, "}\n");
}

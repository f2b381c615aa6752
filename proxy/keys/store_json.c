#include "keys/store_json.h"

#include <openssl/pem.h>

#include "base/clock.h"

enum { FORMAT_VERSION = 1, MAX_VALUES = 1000 };

#define LATEST_TIME INT64_C(221845392000) /* the year 9000, so that any sum of periods can be written */

bool store_json_parse(const struct text *text, enum store_use use, store_json_reader *read, void *out,
                      struct error *error)
{
    if (strspn(text_string(text), " \t\r\n") == text->length)
        return true;
    OWNED_JSON top = text->length <= STORE_MAX_SIZE
                         ? json_parse_object(text, &(struct json_rules){ .max_values = MAX_VALUES }, error)
                         : NULL;
    int64_t version = 0;
    if (!top) /* the parser's own message may quote a key */
        error_set(error, "it is not a JSON object of at most %d KiB", STORE_MAX_SIZE / 1024);
    else if (!json_integer(json_member(top, "version"), &version) || version < 1)
        error_set(error, "it has no version");
    else if (version > FORMAT_VERSION)
        return fail(error, "has version %lld, and this release reads only version %d; upgrade the proxy",
                    (long long)version, FORMAT_VERSION);
    else if (use == STORE_OF_CA && json_has(top, "current") && !json_has(top, "certificate"))
        return fail(error, "holds signing keys, not a CA; give CA_STORE a store of its own");
    else if (use == STORE_OF_KEYS && json_has(top, "certificate") && !json_has(top, "current"))
        return fail(error, "holds a CA, not signing keys; give KEY_STORE a store of its own");
    else if (read(top, out, error))
        return true;
    return fail(error, "is damaged: %s; restore it, or empty it so that a running replica writes its %s back",
                error->text, use == STORE_OF_CA ? "CA" : "keys");
}

bool store_json_expect(json_object *object, const char *place, const char *const *known, struct error *error)
{
    if (!json_object_is_type(object, json_type_object))
        return fail(error, "%s must be an object", place);
    return !json_unknown_key(object, known) || fail(error, "%s has an unknown member", place);
}

bool store_json_read_time(json_object *object, const char *name, int64_t *out, struct error *error)
{
    const char *text = json_string_member(object, name);
    return (text && timestamp_parse(text, out) && *out >= 0 && *out < LATEST_TIME) ||
           fail(error, "%s must be a time such as 2026-01-02T03:04:05Z", name);
}

void store_json_begin(struct text *out)
{
    text_add(out, "{");
    json_write_integer_member(out, "version", FORMAT_VERSION);
}

void store_json_write_time(struct text *out, const char *name, int64_t time)
{
    json_write_member(out, name, timestamp_format(time).text);
}

void store_json_write_key(struct text *out, const EVP_PKEY *key, bool is_private)
{
    BIO *pem = must_have(BIO_new(BIO_s_secmem())); /* which is wiped */
    bool written = is_private ? PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)
                              : PEM_write_bio_PUBKEY(pem, key);
    char *text = NULL;
    if (written && BIO_write(pem, "", 1) == 1)
        BIO_get_mem_data(pem, &text);
    json_write_member(out, is_private ? "private_key" : "public_key", must_have(text));
    BIO_free(pem);
}

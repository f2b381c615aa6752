/* What the formats of the key store and the CA's store have in common. No error quotes the text. */
#pragma once

#include <openssl/evp.h>

#include "base/json.h"
#include "base/json_write.h"
#include "keys/key_store.h"

enum { STORE_MAX_SIZE = 256 * 1024 };

typedef bool store_json_reader(json_object *top, void *out, struct error *error);

/* Checks the version, and has `read` do the rest. A blank text leaves `out` as it is. */
MUST_CHECK bool store_json_parse(const struct text *text, enum store_use use, store_json_reader *read,
                                 void *out, struct error *error);
MUST_CHECK bool store_json_expect(json_object *object, const char *place, const char *const *known,
                                  struct error *error);
MUST_CHECK bool store_json_read_time(json_object *object, const char *name, int64_t *out,
                                     struct error *error);

void store_json_begin(struct text *out); /* opens the object, and writes the version */
void store_json_write_time(struct text *out, const char *name, int64_t time);
void store_json_write_key(struct text *out, const EVP_PKEY *key, bool is_private);

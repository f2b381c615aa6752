#include "jose/jwks.h"

#include "base/json_write.h"

void jwks_free(struct jwks *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->packed)
            set->keys[i].kid = NULL; /* it lies in there */
        jwk_free(&set->keys[i]);
    }
    memory_free(set->packed);
    memory_free(set->keys);
    *set = (struct jwks){ 0 };
}

void jwks_add(struct jwks *set, struct jwk jwk)
{
    set->keys = memory_grow(set->keys, set->count, sizeof jwk);
    set->keys[set->count++] = jwk;
}

void jwks_replace(struct jwks *set, struct jwks *replacement)
{
    jwks_free(set);
    *set = *replacement;
    *replacement = (struct jwks){ 0 };
}

const struct jwk *jwks_find(const struct jwks *set, const char *kid)
{
    for (size_t i = 0; i < set->count; i++)
        if (same_string(set->keys[i].kid, kid))
            return &set->keys[i];
    return NULL;
}

void jwks_write(const struct jwks *set, struct text *out)
{
    text_add(out, "{\"keys\":[");
    for (size_t i = 0; i < set->count; i++) {
        json_write_element(out);
        jwk_write(&set->keys[i], out);
    }
    text_add(out, "]}");
}

#include "jose/jws.h"

#include "jose/base64url.h"

void jws_free(struct jws *jws)
{
    text_free(&jws->signed_part);
    text_free(&jws->header);
    text_free(&jws->payload);
    text_free(&jws->signature);
}

bool jws_parse(const char *token, struct jws *out, struct error *error)
{
    if (strnlen(token, JWS_MAX_SIZE + 1) > JWS_MAX_SIZE)
        return fail(error, "the token is larger than %d KiB", JWS_MAX_SIZE / 1024);
    const char *first_dot = strchr(token, '.');
    const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    if (!second_dot || strchr(second_dot + 1, '.'))
        return fail(error, "the token is not a signed JWT: it needs three parts joined by dots");
    if (!base64url_decode(token, (size_t)(first_dot - token), &out->header) ||
        !base64url_decode(first_dot + 1, (size_t)(second_dot - first_dot - 1), &out->payload) ||
        !base64url_decode(second_dot + 1, strlen(second_dot + 1), &out->signature))
        return fail(error, "a part of the token is not unpadded base64url");
    text_add_bytes(&out->signed_part, token, (size_t)(second_dot - token));
    return true;
}

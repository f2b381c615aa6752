#include "base/redact.h"

#include <ctype.h>
#include <event2/http.h>
#include <openssl/evp.h>

enum { SECRET_PIECE = 10 }; /* so many bytes in a row from a secret are a leak */

static void mark_pieces_of(const char *secret, const char *quoted, size_t length, bool *hidden)
{
    char piece[SECRET_PIECE + 1] = "";
    size_t size = strnlen(secret, SECRET_PIECE);
    for (size_t at = 0; size > 0 && at + size <= length; at++) {
        memcpy(piece, quoted + at, size);
        if (strcasestr(secret, piece))
            memset(hidden + at, true, size);
    }
    explicit_bzero(piece, sizeof piece);
}

/* Not the "eyJ" in a word such as surveyJobs. */
static bool starts_jwt(const char *quoted, size_t at)
{
    enum { SHORTEST_HEADER = 19 }; /* {"alg":"none"} */
    return starts_with(quoted + at, "eyJ") && (at == 0 || !isalnum((unsigned char)quoted[at - 1]) ||
                                               strcspn(quoted + at, ".:/ ") >= SHORTEST_HEADER);
}

char *string_redact(const char *quoted, size_t limit, char *const *secrets, size_t count)
{
    size_t length = strnlen(quoted, limit + SECRET_PIECE); /* so that the cut leaves no piece unseen */
    bool *hidden = memory_new(length + 1, sizeof *hidden);
    for (size_t i = 0; i < count; i++)
        mark_pieces_of(secrets[i], quoted, length, hidden);
    bool in_jwt = false;
    OWNED_TEXT out = { 0 };
    for (size_t i = 0; i < length && i < limit; i++) {
        in_jwt = starts_jwt(quoted, i) || (in_jwt && !strchr(" \"',;)", quoted[i]));
        hidden[i] |= in_jwt;
        if (!hidden[i])
            text_add_bytes(&out, quoted + i, 1);
        else if (i == 0 || !hidden[i - 1])
            text_add(&out, "[hidden]");
    }
    memory_free(hidden);
    return must_have(string_copy(text_string(&out)));
}

void secrets_add_from_url(struct strings *secrets, const char *url)
{
    if (!url)
        return;
    const char *user =
        strstr(url, "://") ? strstr(url, "://") + strlen("://") : url; /* a proxy's may lack it */
    const char *end = memrchr(user, '@', strcspn(user, "/?#"));
    if (!end)
        return;
    OWNED_STRING written = must_have(strndup(user, (size_t)(end - user)));
    const char *colon = strchr(written, ':');
    const char *password = colon ? colon + 1 : written; /* a name alone is a token */
    strings_add(secrets, password);
    strings_take(secrets, must_have(evhttp_uridecode(password, 0, NULL)));
    OWNED_STRING decoded = must_have(evhttp_uridecode(written, 0, NULL));
    OWNED_STRING pair = string_join(decoded, colon ? "" : ":");
    char *basic = memory_new(strlen(pair) / 3 + 2, 4);
    int length = EVP_EncodeBlock((unsigned char *)basic, (unsigned char *)pair, (int)strlen(pair));
    while (length > 0 && basic[length - 1] == '=')
        basic[--length] = '\0';
    strings_take(secrets, basic);
}

#include "base/text.h"

#include <ctype.h>
#include <event2/http.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/string_list.h"

enum { FIRST_CAPACITY = 1000 }; /* a token fits, and glibc serves this size from its fastest cache */

void text_free(struct text *text)
{
    if (text->data)
        explicit_bzero(text->data, text->length); /* what lay beyond was wiped when it was cut off */
    free(text->data);
    *text = (struct text){ 0 };
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

void text_grow(struct text *text, size_t needed)
{
    size_t doubled = text->data ? text->capacity * 2 : FIRST_CAPACITY;
    text->capacity = needed > doubled ? needed : doubled;
    text->data = memory_resize(text->data, text->capacity);
}

void text_truncate(struct text *text, size_t length)
{
    if (length >= text->length)
        return;
    explicit_bzero(text->data + length, text->length - length);
    text->length = length;
}

static void drop_front(struct text *text, size_t count)
{
    if (count == 0)
        return;
    memmove(text->data, text->data + count, text->length - count);
    text_truncate(text, text->length - count);
}

void text_drop_byte_order_mark(struct text *text)
{
    if (starts_with(text_string(text), "\ufeff"))
        drop_front(text, strlen("\ufeff"));
}

void text_trim(struct text *text)
{
    size_t end = text->length;
    while (end > 0 && isspace((unsigned char)text->data[end - 1]))
        end--;
    text_truncate(text, end);
    drop_front(text, strspn(text_string(text), " \t\r\n\v\f"));
}

bool is_visible_word(const char *string)
{
    const char *at = string;
    while (*at > ' ' && *at <= '~')
        at++;
    return at > string && !*at;
}

void text_add_integer(struct text *text, int64_t number)
{
    char digits[sizeof "-9223372036854775808"];
    (void)snprintf(digits, sizeof digits, "%" PRId64, number);
    text_add(text, digits);
}

void text_add_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *formatted = NULL;
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    text_add_bytes(text, must_have(length < 0 ? NULL : formatted), (size_t)length);
    memory_free(formatted);
}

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

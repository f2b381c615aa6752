#include "vault/headers.h"

#include <strings.h>

#include "base/json.h"
#include "base/utf8.h"

static bool is_reserved(const char *name)
{
    return strncasecmp(name, "X-Vault-", strlen("X-Vault-")) == 0 || strcasecmp(name, "Host") == 0 ||
           strcasecmp(name, "Content-Length") == 0 || strcasecmp(name, "Transfer-Encoding") == 0;
}

static bool add_line(const char *name, const char *value, struct strings *lines, struct error *error)
{
    if (!is_visible_word(name) || strpbrk(name, "\"(),/:;<=>?@[\\]{}")) /* RFC 9110 section 5.6.2 */
        return fail(error, "a header's name must be one word, without a colon");
    if (is_reserved(name))
        return fail(error, "it may not set Host, Content-Length, Transfer-Encoding or an X-Vault- header");
    if (!value || !utf8_is_printable(value))
        return fail(error, "each header's value must be a string without control characters");
    bool blank = !value[strspn(value, " ")]; /* libcurl's way to write that is a semicolon */
    strings_take(lines, blank ? string_join(name, ";") : string_format("%s: %s", name, value));
    return true;
}

bool vault_headers_parse(const char *json, struct strings *lines, struct error *error)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, json);
    OWNED_JSON object = json_parse_object(&text, &(struct json_rules){ .allow_repeated_keys = true }, error);
    if (!object)
        return fail(error, "it must be a JSON object, as in {\"X-Name\": \"value\"}");
    struct json_object_iterator end = json_object_iter_end(object);
    for (struct json_object_iterator at = json_object_iter_begin(object); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at))
        if (!add_line(json_object_iter_peek_name(&at), json_string(json_object_iter_peek_value(&at)), lines,
                      error))
            return false;
    return true;
}

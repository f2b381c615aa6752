#include "files/token_format.h"

#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/json_write.h"

#define EXEC_API "client.authentication.k8s.io/"

bool token_format_named(const char *name, enum token_format *out)
{
    static const char *const names[] = { [FORMAT_RAW] = "raw",
                                         [FORMAT_HEADER] = "header",
                                         [FORMAT_JSON] = "json",
                                         [FORMAT_EXEC_CREDENTIAL] = "exec-credential" };
    for (*out = 0; *out < COUNT_OF(names); ++*out)
        if (strcasecmp(name, names[*out]) == 0)
            return true;
    return false;
}

/* kubectl takes only the version that it asked for. */
static const char *exec_version(void)
{
    const char *given = getenv("KUBERNETES_EXEC_INFO");
    OWNED_TEXT text = { 0 };
    text_add(&text, given ? given : "");
    struct error unused;
    OWNED_JSON info = json_parse_object(&text, NULL, &unused);
    return same_string(json_string_member(info, "apiVersion"), EXEC_API "v1beta1") ? EXEC_API "v1beta1"
                                                                                   : EXEC_API "v1";
}

void token_format_write(enum token_format format, const char *token, int64_t expires_at, struct text *out)
{
    struct time_text expiry = timestamp_format(expires_at);
    switch (format) {
    case FORMAT_RAW:
        text_add(out, token);
        break;
    case FORMAT_HEADER:
        text_add_format(out, "Authorization: Bearer %s\n", token);
        break;
    case FORMAT_JSON:
        text_add(out, "{");
        json_write_member(out, "access_token", token);
        json_write_member(out, "token_type", "Bearer");
        json_write_member(out, "expires_at", expiry.text);
        text_add(out, "}\n");
        break;
    case FORMAT_EXEC_CREDENTIAL:
        text_add(out, "{");
        json_write_member(out, "apiVersion", exec_version());
        text_add(out, ",\"kind\":\"ExecCredential\",\"status\":{");
        json_write_member(out, "token", token);
        json_write_member(out, "expirationTimestamp", expiry.text);
        text_add(out, "}}\n");
        break;
    }
}

/* JSON for tests, in which ' stands for " so that it reads well in a C string. */
#pragma once

#include "base/json.h"
#include "runner.h"

#define ASSERT_MENTIONS(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" does not mention \"%s\"", text, part)

static inline void add_json(struct text *out, const char *json)
{
    char *added = text_extend(out, strlen(json));
    for (size_t i = 0; json[i]; i++)
        added[i] = (char)(json[i] == '\'' ? '"' : json[i]);
}

static inline json_object *document_of(const char *json)
{
    OWNED_TEXT text = { 0 };
    add_json(&text, json);
    struct error error;
    json_object *document = json_parse_object(&text, NULL, &error);
    ck_assert_msg(document, "%s", error.text);
    return document;
}

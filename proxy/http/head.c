#include "http/head.h"

#include <string.h>
#include <strings.h>

bool http_next_field(const struct http_head *head, const char *name, struct http_field *field)
{
    size_t wanted = name ? strlen(name) : 0;
    if (name && head->absent & http_name_bit(name, wanted))
        return false;
    for (const char *at = field->next ? field->next : head->fields; *at;) {
        size_t length = strlen(at);
        const char *value = at + length + 1;
        *field = (struct http_field){ at, value, value + strlen(value) + 1 };
        if (!name || (length == wanted && strcasecmp(at, name) == 0))
            return true;
        at = field->next;
    }
    return false;
}

const char *http_field_value(const struct http_head *head, const char *name)
{
    struct http_field field = { 0 };
    return http_next_field(head, name, &field) ? field.value : NULL;
}

unsigned http_field_count(const struct http_head *head, const char *name)
{
    unsigned count = 0;
    for (struct http_field field = { 0 }; http_next_field(head, name, &field);)
        count++;
    return count;
}

bool http_has_body(const struct http_head *head)
{
    return head->framing != HTTP_BY_LENGTH || head->length > 0;
}

bool http_field_lists(const struct http_head *head, const char *name, const char *option)
{
    for (struct http_field field = { 0 }; http_next_field(head, name, &field);) {
        for (const char *at = field.value; *(at += strspn(at, ", \t"));) {
            size_t length = strcspn(at, ", \t");
            if (length == strlen(option) && strncasecmp(at, option, length) == 0)
                return true;
            at += length;
        }
    }
    return false;
}

const char *http_request_fault(const struct http_head *request)
{
    unsigned hosts = http_field_count(request, "Host");
    if (hosts > 1 || (hosts == 0 && !request->is_1_0)) /* section 3.2 */
        return "send one Host header";
    return http_field_count(request, "Authorization") > 1 ? "send one Authorization header" : NULL;
}

bool http_keeps_alive(const struct http_head *head)
{
    return head->framing != HTTP_UNTIL_CLOSE && !http_field_lists(head, "Connection", "close") &&
           (!head->is_1_0 || http_field_lists(head, "Connection", "keep-alive"));
}

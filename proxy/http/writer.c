#include "http/writer.h"

#include <stdlib.h>

static void add_part(struct text *out, const char *string, const char *forbidden, const char *separator)
{
    size_t length = strcspn(string, forbidden);
    if (string[length])
        abort();
    text_add_bytes(out, string, length);
    text_add(out, separator);
}

void http_write_request_line(struct text *out, const char *method, const char *target)
{
    add_part(out, method, " \r\n", " ");
    add_part(out, target, " \r\n", " HTTP/1.1\r\n");
}

void http_write_status_line(struct text *out, int status, const char *reason)
{
    text_add(out, "HTTP/1.1 ");
    text_add_integer(out, status);
    text_add(out, " ");
    add_part(out, reason, "\r\n", "\r\n");
}

void http_write_field(struct text *out, const char *name, const char *value)
{
    add_part(out, name, ": \r\n", ": ");
    add_part(out, value, "\r\n", "\r\n");
}

void http_write_length(struct text *out, uint64_t length)
{
    text_add(out, "Content-Length: ");
    text_add_integer(out, (int64_t)length);
    text_add(out, "\r\n");
}

void http_end_head(struct text *out)
{
    text_add(out, "\r\n");
}

void http_write_chunk(struct text *out, const char *data, size_t length)
{
    text_add_format(out, "%zx\r\n", length);
    text_add_bytes(out, data, length);
    text_add(out, "\r\n");
}

const char *http_reason(int status)
{
    static const char *const reasons[] = {
        [200] = "OK",
        [304] = "Not Modified",
        [400] = "Bad Request",
        [401] = "Unauthorized",
        [403] = "Forbidden",
        [404] = "Not Found",
        [405] = "Method Not Allowed",
        [413] = "Content Too Large",
        [417] = "Expectation Failed",
        [429] = "Too Many Requests",
        [502] = "Bad Gateway",
        [503] = "Service Unavailable",
    };
    return (size_t)status < COUNT_OF(reasons) && reasons[status] ? reasons[status] : "";
}

void http_write_date(struct text *out, time_t now)
{
    static time_t formatted_at;
    static char date[64];
    if (now != formatted_at)
        (void)strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &(struct tm){ 0 }));
    formatted_at = now;
    http_write_field(out, "Date", date);
}

/* The head of an HTTP/1.1 request or reply (RFC 9112), once it has been read. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How the end of a body is found (section 6.3). */
enum http_framing { HTTP_BY_LENGTH, HTTP_BY_CHUNKS, HTTP_UNTIL_CLOSE };

/* The strings are borrowed from its reader. None holds a NUL, CR or LF. */
struct http_head {
    const char *method; /* these two of a request */
    const char *target;
    int status; /* these two of a reply */
    const char *reason;
    bool is_1_0;
    const char *fields; /* each name and value in turn, up to an empty name; see http_next_field() */
    uint64_t absent;    /* no field has a name whose http_name_bit() is set here; 0 is always right */
    enum http_framing framing;
    uint64_t length; /* with HTTP_BY_LENGTH; 0 if there is no body */
};

struct http_field {
    const char *name;
    const char *value; /* without the white space around it */
    const char *next;
};

/* Most of the names that are looked up are absent, and this says so without a search. */
static inline uint64_t http_name_bit(const char *name, size_t length)
{
    return UINT64_C(1) << ((size_t)(*name | 0x20) + 5 * length) % 64;
}

/* Steps through the fields called `name`, or all if that is NULL. `field` starts zeroed. */
bool http_next_field(const struct http_head *head, const char *name, struct http_field *field);

const char *http_field_value(const struct http_head *head, const char *name); /* the first, or NULL */
unsigned http_field_count(const struct http_head *head, const char *name);

/* Whether the list called `name`, which may be spread over several fields, has `option` in any letter case.
 */
bool http_field_lists(const struct http_head *head, const char *name, const char *option);

/* Whether some server takes the header `name` for `usual`, or with `is_prefix` for one that starts so.
 * `usual` is in lower case, with hyphens. CGI and its heirs make one name of X-A, X_A and X.A. */
static inline bool header_is_spelling_of(const char *name, const char *usual, bool is_prefix)
{
    for (; *usual; name++, usual++)
        if (!*name || (*usual == '-' ? isalnum((unsigned char)*name) : (*name | 0x20) != *usual))
            return false;
    return is_prefix || !*name;
}

bool http_has_body(const struct http_head *head);

/* Why a well-formed request must get 400, or NULL. Of two such fields, a gateway may have judged the other.
 */
const char *http_request_fault(const struct http_head *request);

/* Whether another message may follow this one on its connection (section 9.3). */
bool http_keeps_alive(const struct http_head *head);

/* Writes HTTP/1.1 messages (RFC 9112), by appending to a text. A string that would end its line early is the
 * caller's bug, and aborts. */
#pragma once

#include <time.h>

#include "base/text.h"

const char *http_reason(int status); /* for a status that we give ourselves */

void http_write_request_line(struct text *out, const char *method, const char *target);
void http_write_status_line(struct text *out, int status, const char *reason);
void http_write_field(struct text *out, const char *name, const char *value);
void http_write_length(struct text *out, uint64_t length); /* the field Content-Length */
void http_write_date(struct text *out, time_t now);        /* RFC 9110 section 6.6.1 */
void http_end_head(struct text *out);

/* An empty one ends the body. */
void http_write_chunk(struct text *out, const char *data, size_t length);

/* Reads one HTTP/1.1 message from bytes as they come, with the same result however they are split. It does no
 * I/O. Wherever two parsers could disagree about where a message ends, it refuses (RFC 9112 section 11.2). */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "http/head.h"

enum {
    HTTP_MAX_HEAD = 64 * 1024,   /* also of a chunk's size line, and of the trailers, in a reply */
    HTTP_MAX_DROPPED = 8 * 1024, /* of those two in a request */
};

enum http_kind { HTTP_REQUEST, HTTP_REPLY, HTTP_REPLY_TO_HEAD };

struct http_bytes {
    const char *data;
    size_t length;
};

/* It starts zeroed but for `kind`. Others may read the first five fields. */
struct http_reader {
    enum http_kind kind;
    struct http_head head;  /* from HTTP_HEAD on */
    struct http_bytes body; /* with HTTP_BODY: a piece of the input */
    const char *error;      /* with HTTP_ERROR: a literal */
    struct text trailers;   /* with HTTP_END, of a reply: in the form of a head's `fields` */

    enum { AT_START_LINE, AT_FIELD, IN_DATA, AT_CHUNK_SIZE, AT_CHUNK_END, AT_TRAILER, AT_END } state;
    struct text strings; /* those of the head */
    struct text line;    /* the start of one that came in pieces */
    size_t taken;        /* towards either limit */
    uint64_t left;       /* of the body or the chunk */
    bool saw_crlf;
    bool saw_bare_lf;
};

enum http_event {
    HTTP_NEEDS_INPUT, /* all was taken */
    HTTP_HEAD,
    HTTP_BODY,
    HTTP_END, /* what is left of the input belongs to the next message */
    HTTP_ERROR,
};

/* Takes bytes off `input`, up to the next event. The last two events repeat for ever. A request's trailers
 * are dropped.
 */
MUST_CHECK enum http_event http_read(struct http_reader *reader, struct http_bytes *input);

/* Whether the message is whole if the connection ends now. */
bool http_may_end(const struct http_reader *reader);

size_t http_reader_memory(const struct http_reader *reader);

/* Frees what it holds, and readies it for another message of its kind. */
void http_reader_reset(struct http_reader *reader);

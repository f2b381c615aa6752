/* What the reader makes of a stream, as text that can be compared. The fuzz target shares it. */
#pragma once

#include "http/reader.h"

static inline void add_head(const struct http_head *head, struct text *out)
{
    if (head->method)
        text_add_format(out, "%s %s", head->method, head->target);
    else
        text_add_format(out, "%d %s", head->status, head->reason);
    for (struct http_field field = { 0 }; http_next_field(head, NULL, &field);)
        text_add_format(out, "\r%s:%s", field.name, field.value);
    text_add(out, "\n");
}

/* For each message, a line with its head, and a line with its body in hexadecimal and then where it ended, or
 * why not. The input comes in pieces of `piece` bytes, after a first one of `first_piece`. */
static inline void write_transcript(enum http_kind kind, const struct text *stream, size_t first_piece,
                                    size_t piece, struct text *out)
{
    struct http_reader reader = { .kind = kind };
    struct http_bytes input = { stream->data, first_piece < stream->length ? first_piece : stream->length };
    for (bool over = false; !over;) {
        enum http_event event = http_read(&reader, &input);
        size_t offset = (size_t)(input.data - stream->data);
        if (event == HTTP_HEAD) {
            add_head(&reader.head, out);
        } else if (event == HTTP_BODY) {
            for (size_t i = 0; i < reader.body.length; i++)
                text_add_format(out, "%02x", (unsigned char)reader.body.data[i]);
        } else if (event == HTTP_ERROR) {
            text_add_format(out, " refused: %s\n", reader.error);
            over = true;
        } else if (event == HTTP_END || (offset == stream->length && http_may_end(&reader))) {
            text_add_format(out, " ends at %zu\n", offset);
            http_reader_reset(&reader);
        } else {
            input.length = piece < stream->length - offset ? piece : stream->length - offset;
            over = input.length == 0;
        }
    }
    http_reader_reset(&reader);
}

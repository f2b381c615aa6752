#include "../unit/http/transcript.h"
#include "fuzz.h"
#include "http/writer.h"

/* Writes the first request afresh, as a relay does. False unless it is whole. */
static bool rewrite(const struct text *input, struct text *out)
{
    struct http_reader reader = { 0 };
    struct http_bytes rest = { input->data, input->length };
    OWNED_TEXT body = { 0 };
    enum http_event event;
    while ((event = http_read(&reader, &rest)) == HTTP_HEAD || event == HTTP_BODY)
        if (event == HTTP_BODY)
            text_add_bytes(&body, reader.body.data, reader.body.length);
    if (event == HTTP_END) {
        http_write_request_line(out, reader.head.method, reader.head.target);
        for (struct http_field field = { 0 }; http_next_field(&reader.head, NULL, &field);)
            http_write_field(out, field.name, field.value);
        http_end_head(out);
        bool chunked = reader.head.framing == HTTP_BY_CHUNKS;
        if (chunked)
            http_write_chunk(out, body.data, body.length);
        else
            text_add_bytes(out, body.data, body.length);
        if (chunked && body.length > 0)
            http_write_chunk(out, NULL, 0);
    }
    http_reader_reset(&reader);
    return event == HTTP_END;
}

void fuzz(const struct text *input)
{
    for (enum http_kind kind = HTTP_REQUEST; kind <= HTTP_REPLY_TO_HEAD; kind++) {
        OWNED_TEXT whole = { 0 };
        OWNED_TEXT split = { 0 };
        write_transcript(kind, input, SIZE_MAX, 1, &whole);
        write_transcript(kind, input, input->length / 3, 1 + input->length % 5, &split);
        REQUIRE(same_string(text_string(&whole), text_string(&split)));
    }
    OWNED_TEXT once = { 0 };
    OWNED_TEXT twice = { 0 };
    if (rewrite(input, &once) && once.length <= HTTP_MAX_HEAD)
        REQUIRE(rewrite(&once, &twice) && same_text(&once, &twice));
}

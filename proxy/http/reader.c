#include "http/reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"
#define BAD_VERSION "the message needs HTTP/1.1 or 1.0"

enum { MAX_DIGITS = 15 }; /* of a length, so that none can overflow */

/* Pieces of a line. No line holds a NUL, so 0 stands for its end. */

static unsigned char first(struct http_bytes line)
{
    return line.length > 0 ? (unsigned char)*line.data : 0;
}

static struct http_bytes take(struct http_bytes *from, size_t length)
{
    struct http_bytes taken = { from->data, length };
    *from = (struct http_bytes){ from->data + length, from->length - length };
    return taken;
}

static struct http_bytes take_while(struct http_bytes *line, int (*belongs)(int byte))
{
    size_t length = 0;
    while (length < line->length && belongs((unsigned char)line->data[length]))
        length++;
    return take(line, length);
}

static bool take_literal(struct http_bytes *line, const char *literal)
{
    size_t length = strlen(literal);
    return line->length >= length && memcmp(line->data, literal, length) == 0 &&
           take(line, length).length > 0;
}

/* RFC 9110 section 5.6.2. */
static int is_token_byte(int byte)
{
    return isalnum(byte) || byte == '-' || (byte && strchr("!#$%&'*+.^_`|~", byte));
}

static int is_target_byte(int byte)
{
    return byte > ' ' && byte != 0x7f;
}

static void keep(struct text *strings, struct http_bytes string)
{
    text_add_bytes(strings, string.data, string.length);
    *text_extend(strings, 1) = '\0';
}

/* Each of the next functions reads a line, and returns what is wrong with it, or NULL. */

/* RFC 9110 section 2.5: a later minor version counts as the latest that we know. */
static bool take_version(struct http_reader *reader, struct http_bytes *line)
{
    if (!take_literal(line, "HTTP/1."))
        return false;
    reader->head.is_1_0 = first(*line) == '0';
    return take_while(line, isdigit).length == 1;
}

/* Section 3. */
static const char *read_request_line(struct http_reader *reader, struct http_bytes line)
{
    struct http_bytes method = take_while(&line, is_token_byte);
    bool spaced = take_literal(&line, " ");
    struct http_bytes target = take_while(&line, is_target_byte);
    if (method.length == 0 || !spaced || target.length == 0 || !take_literal(&line, " "))
        return "the first line must be a method, a target and a version, with one space between";
    bool known = take_version(reader, &line);
    take_while(&line, isblank);
    keep(&reader->strings, method);
    keep(&reader->strings, target);
    return known && line.length == 0 ? NULL : BAD_VERSION;
}

/* Section 4. */
static const char *read_status_line(struct http_reader *reader, struct http_bytes line)
{
    if (!take_version(reader, &line) || !take_literal(&line, " "))
        return BAD_VERSION;
    struct http_bytes status = take_while(&line, isdigit);
    if (status.length != 3 || first(status) == '0' || (line.length > 0 && !take_literal(&line, " ")))
        return "the status must be three digits";
    keep(&reader->strings, status);
    keep(&reader->strings, line);
    return NULL;
}

/* Section 5. That refuses a space before the colon, and a folded line. */
static const char *read_field(struct http_reader *reader, struct http_bytes line)
{
    struct http_bytes name = take_while(&line, is_token_byte);
    if (name.length == 0 || !take_literal(&line, ":"))
        return "a header name holds a space or another character that it may not";
    take_while(&line, isblank);
    /* To Node, "chunked" and a tab is another coding. So that tab stays, and the coding is refused. */
    bool keeps_tab = name.length == strlen("Transfer-Encoding") &&
                     strncasecmp(name.data, "Transfer-Encoding", name.length) == 0;
    while (line.length > 0 &&
           (line.data[line.length - 1] == ' ' || (line.data[line.length - 1] == '\t' && !keeps_tab)))
        line.length--;
    if (reader->state == AT_FIELD)
        reader->head.absent &= ~http_name_bit(name.data, name.length);
    if (reader->state == AT_FIELD || reader->kind != HTTP_REQUEST) {
        struct text *strings = reader->state == AT_FIELD ? &reader->strings : &reader->trailers;
        keep(strings, name);
        keep(strings, line);
    }
    return NULL;
}

/* Sections 6.1 and 6.3. */
static const char *find_framing(struct http_head *head, enum http_kind kind)
{
    if (http_field_count(head, "Content-Length") + http_field_count(head, "Transfer-Encoding") > 1)
        return "send one Content-Length or one Transfer-Encoding header";
    const char *length = http_field_value(head, "Content-Length");
    const char *encoding = http_field_value(head, "Transfer-Encoding");
    if (length && (!*length || length[strspn(length, DIGITS)] || strlen(length) > MAX_DIGITS))
        return "Content-Length must be up to 15 digits, and nothing else";
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        return "the only Transfer-Encoding accepted is chunked";
    if (encoding && head->is_1_0)
        return "Transfer-Encoding needs HTTP/1.1";
    if (kind == HTTP_REPLY_TO_HEAD ||
        (kind == HTTP_REPLY && (head->status < 200 || head->status == 204 || head->status == 304)))
        return NULL;
    head->framing = encoding                         ? HTTP_BY_CHUNKS
                    : length || kind == HTTP_REQUEST ? HTTP_BY_LENGTH
                                                     : HTTP_UNTIL_CLOSE;
    head->length = length ? strtoull(length, NULL, 10) : 0;
    /* Some parsers leave it on the wire, where it runs as the next request. */
    return same_string(head->method, "HEAD") && http_has_body(head) ? "a HEAD request may not have a body"
                                                                    : NULL;
}

static const char *end_head(struct http_reader *reader)
{
    /* Section 2.2 allows a bare LF. Among CRLFs, though, another parser may take it for part of a value. */
    if (reader->saw_bare_lf && reader->saw_crlf)
        return "end every line of the head with CR and LF";
    struct http_head *head = &reader->head;
    const char *start = reader->strings.data;
    const char *second = start + strlen(start) + 1;
    head->fields = second + strlen(second) + 1;
    if (reader->kind == HTTP_REQUEST) {
        head->method = start;
        head->target = second;
    } else {
        head->status = (int)strtol(start, NULL, 10);
        head->reason = second;
    }
    const char *error = find_framing(head, reader->kind);
    reader->left = head->framing == HTTP_UNTIL_CLOSE ? UINT64_MAX : head->length;
    reader->state = head->framing == HTTP_BY_CHUNKS ? AT_CHUNK_SIZE : reader->left > 0 ? IN_DATA : AT_END;
    return error;
}

/* Section 7.1. Extensions are dropped. They may not be quoted, lest another parser look for the quote's end
 * in later lines. */
static const char *read_chunk_size(struct http_reader *reader, struct http_bytes line)
{
    struct http_bytes digits = take_while(&line, isxdigit);
    while (take_literal(&line, ";") && take_while(&line, is_token_byte).length > 0)
        if (take_literal(&line, "="))
            take_while(&line, is_token_byte);
    while (digits.length > MAX_DIGITS && first(digits) == '0')
        take(&digits, 1);
    if (digits.length == 0 || digits.length > MAX_DIGITS || line.length > 0)
        return "a chunk must start with its size, in up to 15 hexadecimal digits";
    reader->left = strtoull(digits.data, NULL, 16); /* the line's own end stops it */
    reader->state = reader->left > 0 ? IN_DATA : AT_TRAILER;
    return NULL;
}

/* `line` is without its LF. */
static const char *read_line(struct http_reader *reader, struct http_bytes line)
{
    bool crlf = line.length > 0 && line.data[line.length - 1] == '\r';
    line.length -= crlf;
    if (memchr(line.data, '\0', line.length) || memchr(line.data, '\r', line.length))
        return "a line holds a NUL byte or a lone carriage return";
    if (!crlf && reader->state != AT_START_LINE && reader->state != AT_FIELD)
        return "end every line of a chunked body with CR and LF";
    reader->saw_crlf |= crlf;
    reader->saw_bare_lf |= !crlf && reader->state == AT_FIELD;
    switch (reader->state) {
    case AT_START_LINE:
        if (line.length == 0 && reader->kind == HTTP_REQUEST) /* section 2.2: some follow a body with one */
            return NULL;
        reader->state = AT_FIELD;
        reader->head.absent = UINT64_MAX;
        return (reader->kind == HTTP_REQUEST ? read_request_line : read_status_line)(reader, line);
    case AT_FIELD:
        return line.length > 0 ? read_field(reader, line) : end_head(reader);
    case AT_CHUNK_SIZE:
        return read_chunk_size(reader, line);
    case AT_CHUNK_END:
        reader->state = AT_CHUNK_SIZE;
        return line.length > 0 ? "a chunk is longer than its size says" : NULL;
    case AT_TRAILER:
        reader->state = line.length > 0 ? AT_TRAILER : AT_END;
        return line.length > 0 ? read_field(reader, line) : NULL;
    case IN_DATA:
    case AT_END:
        break;
    }
    abort();
}

static const char *take_line(struct http_reader *reader, struct http_bytes *input)
{
    const char *end = memchr(input->data, '\n', input->length);
    struct http_bytes line = take(input, end ? (size_t)(end + 1 - input->data) : input->length);
    reader->taken += line.length;
    if (reader->kind == HTTP_REQUEST && reader->head.fields && reader->taken > HTTP_MAX_DROPPED)
        return "a chunk's first line or the trailers exceed 8 KiB";
    if (reader->taken > HTTP_MAX_HEAD)
        return "the head, a chunk's first line or the trailers exceed 64 KiB";
    if (!end || reader->line.length > 0) {
        text_add_bytes(&reader->line, line.data, line.length);
        line = (struct http_bytes){ reader->line.data, reader->line.length };
    }
    if (!end)
        return NULL;
    const char *error = read_line(reader, (struct http_bytes){ line.data, line.length - 1 });
    text_free(&reader->line);
    return error;
}

enum http_event http_read(struct http_reader *reader, struct http_bytes *input)
{
    while (!reader->error && reader->state != AT_END) {
        if (input->length == 0)
            return HTTP_NEEDS_INPUT;
        if (reader->state == IN_DATA) {
            reader->body = take(input, input->length < reader->left ? input->length : (size_t)reader->left);
            reader->left -= reader->body.length;
            reader->taken = 0;
            if (reader->left == 0)
                reader->state = reader->head.framing == HTTP_BY_CHUNKS ? AT_CHUNK_END : AT_END;
            return HTTP_BODY;
        }
        bool in_head = !reader->head.fields;
        reader->error = take_line(reader, input);
        if (!reader->error && in_head && reader->head.fields) {
            reader->taken = 0;
            return HTTP_HEAD;
        }
    }
    return reader->error ? HTTP_ERROR : HTTP_END;
}

bool http_may_end(const struct http_reader *reader)
{
    return !reader->error && (reader->state == AT_END || reader->head.framing == HTTP_UNTIL_CLOSE);
}

size_t http_reader_memory(const struct http_reader *reader)
{
    return reader->strings.capacity + reader->line.capacity + reader->trailers.capacity;
}

void http_reader_reset(struct http_reader *reader)
{
    text_free(&reader->strings);
    text_free(&reader->trailers);
    text_free(&reader->line);
    *reader = (struct http_reader){ .kind = reader->kind };
}

#include <signal.h>

#include "http/reader.h"
#include "http/writer.h"
#include "runner.h"
#include "transcript.h"

#define POST "POST / HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"

/* `expected` is part of the transcript. */
static const struct {
    enum http_kind kind;
    const char *stream, *expected;
} cases[] = {
    { HTTP_REQUEST, "GET /a?b HTTP/1.1\r\nA: \t b c \r\nB:\r\n\r\nGET",
      "GET /a?b\rA:b c\rB:\n ends at 36\n" },
    { HTTP_REQUEST, "\r\n\nGET / HTTP/1.9\r\n\r\n", "GET /\n ends at 21" },
    { HTTP_REQUEST, "GET / HTTP/1.0\nA: b\n\n", "GET /\rA:b\n ends at 21" },
    { HTTP_REQUEST, POST "content-length: 02\r\n\r\nabc", "\n6162 ends at 41" },
    { HTTP_REQUEST, CHUNKED "1;a=b;c\r\na\r\nA\r\n0123456789\r\n00\r\nX: y\r\n\r\nG",
      "chunked\n6130313233343536373839 ends at 86" },
    { HTTP_REQUEST, "GET  / HTTP/1.1\r\n", "one space between" },
    { HTTP_REQUEST, "GET /a b HTTP/1.1\r\n", "needs HTTP/1.1" },
    { HTTP_REQUEST, "GET /\ta HTTP/1.1\r\n", "one space between" },
    { HTTP_REQUEST, "GET /\r\n", "one space between" },
    { HTTP_REQUEST, "GET / HTTP/2.0\r\n", "needs HTTP/1.1" },
    { HTTP_REQUEST, "GET / HTTP/1.10\r\n", "needs HTTP/1.1" },
    { HTTP_REQUEST, POST "A: b\n\r\n", "CR and LF" },
    { HTTP_REQUEST, POST "A: b\r\n\n", "CR and LF" },
    { HTTP_REQUEST, POST "A: b\rC: d\r\n", "lone carriage return" },
    { HTTP_REQUEST, POST "A: b\r\n c\r\n", "header name" },
    { HTTP_REQUEST, POST "A : b\r\n", "header name" },
    { HTTP_REQUEST, POST ": b\r\n", "header name" },
    { HTTP_REQUEST, POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "send one" },
    { HTTP_REQUEST, POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "send one" },
    { HTTP_REQUEST, POST "Content-Length: +1\r\n\r\n", "digits" },
    { HTTP_REQUEST, POST "Content-Length: 1, 1\r\n\r\n", "digits" },
    { HTTP_REQUEST, POST "Content-Length:\r\n\r\n", "digits" },
    { HTTP_REQUEST, POST "Content-Length: 18446744073709551617\r\n\r\n", "digits" },
    { HTTP_REQUEST, POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "only Transfer-Encoding" },
    { HTTP_REPLY, OK "Transfer-Encoding: chunked\t\r\n\r\n", "only Transfer-Encoding" },
    { HTTP_REQUEST, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "needs HTTP/1.1" },
    { HTTP_REQUEST, "HEAD / HTTP/1.1\r\nContent-Length: 1\r\n\r\n", "may not have a body" },
    { HTTP_REQUEST, CHUNKED "0000000000000001\r\na\r\n0\r\n\r\n", "\n61 ends at" },
    { HTTP_REQUEST, CHUNKED "0x1\r\n", "its size" },
    { HTTP_REQUEST, CHUNKED "1 \r\n", "its size" },
    { HTTP_REQUEST, CHUNKED "\r\n", "its size" },
    { HTTP_REQUEST, CHUNKED "1;a=\"b\r\n", "its size" },
    { HTTP_REQUEST, CHUNKED "10000000000000001\r\n", "its size" },
    { HTTP_REQUEST, CHUNKED "1\na", "CR and LF" },
    { HTTP_REQUEST, CHUNKED "1\r\na\n", "CR and LF" },
    { HTTP_REQUEST, CHUNKED "1\r\nab\r\n", "longer than its size" },
    { HTTP_REQUEST, CHUNKED "0\r\nGET / HTTP/1.1\r\n", "header name" },
    { HTTP_REPLY, OK "Content-Length: 1\r\n\r\nab", "200 OK\rContent-Length:1\n61 ends at 39" },
    { HTTP_REPLY, OK "\r\nab", "200 OK\n6162 ends at 21" },
    { HTTP_REPLY, "HTTP/1.1 100\r\n\r\n" OK "\r\na", "100 \n ends at 16\n200 OK\n61 ends" },
    { HTTP_REPLY, "HTTP/1.1 204 x\r\n\r\nab", "204 x\n ends at 18" },
    { HTTP_REPLY, "HTTP/1.1 304 x\r\nContent-Length: 2\r\n\r\nab", "2\n ends at 37" },
    { HTTP_REPLY_TO_HEAD, OK "Transfer-Encoding: chunked\r\n\r\nab", "chunked\n ends at 47" },
    { HTTP_REPLY, "HTTP/1.1 2000 OK\r\n", "three digits" },
    { HTTP_REPLY, "HTTP/1.1 200OK\r\n", "three digits" },
    { HTTP_REPLY, "\r\n" OK, "needs HTTP/1.1" },
};

START_TEST(each_stream_is_read_alike_however_it_is_split)
{
    OWNED_TEXT stream = { 0 };
    OWNED_TEXT whole = { 0 };
    text_add(&stream, cases[_i].stream);
    write_transcript(cases[_i].kind, &stream, SIZE_MAX, 1, &whole);
    ck_assert_msg(strstr(text_string(&whole), cases[_i].expected), "%s", text_string(&whole));
    for (size_t first = 0; first < stream.length; first++) {
        for (size_t piece = 1; piece < 200; piece *= 5) {
            OWNED_TEXT split = { 0 };
            write_transcript(cases[_i].kind, &stream, first, piece, &split);
            ck_assert_str_eq(text_string(&split), whole.data);
        }
    }
}

START_TEST(a_head_may_have_64_kib_and_no_more)
{
    for (size_t size = HTTP_MAX_HEAD; size <= HTTP_MAX_HEAD + 1; size++) {
        OWNED_TEXT stream = { 0 };
        OWNED_TEXT transcript = { 0 };
        text_add_format(&stream, POST "X:%*s\r\n\r\n", (int)(size - strlen(POST "X:\r\n\r\n")), "x");
        write_transcript(HTTP_REQUEST, &stream, 0, 1000, &transcript);
        ck_assert_ptr_nonnull(strstr(transcript.data, size == HTTP_MAX_HEAD ? "ends at 65536" : "64 KiB"));
    }
}

START_TEST(a_truncated_reply_is_not_whole)
{
    static const char *const streams[] = { OK "Content-Length: 2\r\n\r\na", OK "X: y\r\n",
                                           OK "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n" };
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        OWNED_TEXT stream = { 0 };
        OWNED_TEXT transcript = { 0 };
        text_add(&stream, streams[i]);
        write_transcript(HTTP_REPLY, &stream, 0, 100, &transcript);
        ck_assert_ptr_null(strstr(text_string(&transcript), "ends at"));
    }
}

START_TEST(connection_options_decide_keep_alive)
{
    static const struct {
        const char *head;
        bool kept;
    } heads[] = { { POST "\r\n", true },
                  { POST "Connection: closed\r\n\r\n", true },
                  { POST "Connection: a\r\nconnection: b,\tCLOSE\r\n\r\n", false },
                  { "GET / HTTP/1.0\r\n\r\n", false },
                  { "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", true } };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct http_reader reader = { 0 };
        ck_assert(http_read(&reader, &(struct http_bytes){ heads[i].head, strlen(heads[i].head) }) ==
                  HTTP_HEAD);
        ck_assert_msg(http_keeps_alive(&reader.head) == heads[i].kept, "%s", heads[i].head);
        http_reader_reset(&reader);
    }
}

START_TEST(messages_are_written_as_the_rfc_says)
{
    OWNED_TEXT out = { 0 };
    http_write_request_line(&out, "PUT", "/a");
    http_write_field(&out, "Transfer-Encoding", "chunked");
    http_end_head(&out);
    http_write_chunk(&out, "0123456789abcdefg", 17);
    http_write_chunk(&out, NULL, 0);
    http_write_status_line(&out, 404, "Not Found");
    http_write_length(&out, 12);
    ck_assert_str_eq(out.data,
                     "PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n11\r\n0123456789abcdefg\r\n"
                     "0\r\n\r\nHTTP/1.1 404 Not Found\r\nContent-Length: 12\r\n");
}

START_TEST(a_line_break_in_a_value_is_never_written)
{
    OWNED_TEXT out = { 0 };
    http_write_field(&out, "X", "a\nb");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_stream_is_read_alike_however_it_is_split, 0, (int)COUNT_OF(cases));
    tcase_add_test(tests, a_head_may_have_64_kib_and_no_more);
    tcase_add_test(tests, a_truncated_reply_is_not_whole);
    tcase_add_test(tests, connection_options_decide_keep_alive);
    tcase_add_test(tests, messages_are_written_as_the_rfc_says);
    tcase_add_test_raise_signal(tests, a_line_break_in_a_value_is_never_written, SIGABRT);
}

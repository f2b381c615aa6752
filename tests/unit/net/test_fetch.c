#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "http_client/fetch.h"
#include "net/address.h"
#include "runner.h"

enum { TIMEOUT_MS = 1000, NOT_YET = -1 };
enum { NEW_CONNECTION, KEPT_CONNECTION, NO_REPLY };

static void keep_status(struct fetch_result *result, void *status)
{
    *(long *)status = result->status;
}

static void turn_until_readable(struct event_base *base, int fd)
{
    while (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 1) == 0)
        event_base_loop(base, EVLOOP_NONBLOCK);
}

/* As when the process is throttled: the loop stands still until the deadline has passed. */
START_TEST(a_reply_that_came_during_a_stall_beats_the_deadline)
{
    struct error error;
    struct address address;
    ck_assert(address_parse("127.0.0.1:0", &address, &error));
    int listener = address_listen(&address, &error);
    OWNED_STRING text = string_format("http://%s/", address_format(&address).text);
    OWNED_URL url = { 0 };
    ck_assert(url_parse(text, &url, &error));
    struct loop loop;
    loop_init(&loop);
    struct fetcher *fetcher =
        fetcher_new(&loop, &(struct fetcher_options){ .keeps_connections = true }, &error);

    int server = -1;
    for (int round = NEW_CONNECTION; round <= NO_REPLY; round++) {
        long status = NOT_YET;
        fetch_start(fetcher, &(struct fetch_request){ .url = &url, .timeout_ms = TIMEOUT_MS }, keep_status,
                    &status);
        int64_t well_past_deadline = clock_monotonic_ms() + TIMEOUT_MS + TIMEOUT_MS / 10;
        ck_assert_int_eq(status, NOT_YET);
        if (round == NEW_CONNECTION) {
            turn_until_readable(loop.base, listener);
            server = accept(listener, NULL, NULL);
        }
        turn_until_readable(loop.base, server);
        char request[1024];
        ck_assert(read(server, request, sizeof request) > 0);
        static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
        ck_assert(round == NO_REPLY || write(server, reply, strlen(reply)) > 0);
        while (clock_monotonic_ms() < well_past_deadline)
            poll(NULL, 0, 10);
        while (status == NOT_YET)
            event_base_loop(loop.base, EVLOOP_ONCE);
        ck_assert_int_eq(status, round == NO_REPLY ? 0 : 200);
    }

    fetcher_free(fetcher);
    loop_destroy(&loop);
    close(server);
    close(listener);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_reply_that_came_during_a_stall_beats_the_deadline);
}

#include "net/curl_loop.h"

#include <unistd.h>

#include "base/memory.h"
#include "base/timer.h"
#include "net/anchor.h"

struct kept_socket {
    curl_socket_t fd;
    struct anchor *anchor;
};

struct curl_loop {
    struct event_base *base;
    CURLM *multi;
    struct event *timer;
    struct event *collect;
    curl_loop_done *done;
    struct kept_socket *kept; /* of the connections in the pool */
    size_t kept_count;
};

static void on_event(evutil_socket_t fd, short events, void *arg)
{
    struct curl_loop *loop = arg;
    int ready = (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int count = 0;
    curl_multi_socket_action(loop->multi, fd < 0 ? CURL_SOCKET_TIMEOUT : fd, ready, &count);
    event_active(loop->collect, EV_TIMEOUT, 0); /* after all ready sockets: like work in a row costs less */
}

static struct kept_socket *find_kept(const struct curl_loop *loop, curl_socket_t fd)
{
    for (size_t i = 0; i < loop->kept_count; i++)
        if (loop->kept[i].fd == fd)
            return &loop->kept[i];
    return NULL;
}

/* Only for a connection that was made: libcurl may close its other sockets without close_socket(). */
static void keep_socket(struct curl_loop *loop, CURL *handle)
{
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(handle, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD)
        return;
    struct kept_socket *kept = find_kept(loop, fd);
    if (!kept) {
        loop->kept = memory_resize(loop->kept, (loop->kept_count + 1) * sizeof *kept);
        kept = &loop->kept[loop->kept_count++];
        *kept = (struct kept_socket){ fd, anchor_new(loop->base, fd) };
    }
    anchor_set(kept->anchor);
}

static int close_socket(void *arg, curl_socket_t fd)
{
    struct curl_loop *loop = arg;
    struct kept_socket *kept = find_kept(loop, fd);
    if (kept) {
        anchor_free(kept->anchor);
        *kept = loop->kept[--loop->kept_count];
    }
    return close(fd);
}

static void collect_results(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct curl_loop *loop = arg;
    int count = 0;
    for (CURLMsg *message; (message = curl_multi_info_read(loop->multi, &count));) {
        char *transfer = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        if (message->data.result == CURLE_OK)
            keep_socket(loop, message->easy_handle);
        loop->done(transfer, message->data.result);
    }
}

static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *arg, void *event)
{
    (void)handle;
    struct curl_loop *loop = arg;
    if (event)
        event_free(event);
    event = NULL;
    if (what != CURL_POLL_REMOVE) {
        int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        event = must_have(event_new(loop->base, fd, (short)(events | EV_PERSIST), on_event, loop));
        event_add(event, NULL);
    }
    curl_multi_assign(loop->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *arg)
{
    (void)multi;
    struct curl_loop *loop = arg;
    if (delay_ms < 0)
        event_del(loop->timer);
    else
        timer_start(loop->timer, delay_ms);
    return 0;
}

struct curl_loop *curl_loop_new(struct event_base *base, long max_connections, curl_loop_done *done)
{
    struct curl_loop *loop = memory_new(1, sizeof *loop);
    *loop = (struct curl_loop){ .base = base, .multi = must_have(curl_multi_init()), .done = done };
    loop->timer = must_have(evtimer_new(base, on_event, loop));
    loop->collect = must_have(evtimer_new(base, collect_results, loop));
    curl_multi_setopt(loop->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(loop->multi, CURLMOPT_SOCKETDATA, loop);
    curl_multi_setopt(loop->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(loop->multi, CURLMOPT_TIMERDATA, loop);
    curl_multi_setopt(loop->multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    curl_multi_setopt(loop->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, max_connections);
    /* By default the pool shrinks between bursts, and each burst then connects anew. */
    curl_multi_setopt(loop->multi, CURLMOPT_MAXCONNECTS, max_connections);
    return loop;
}

void curl_loop_free(struct curl_loop *loop)
{
    curl_multi_cleanup(loop->multi);
    event_free(loop->timer);
    event_free(loop->collect);
    memory_free(loop->kept);
    memory_free(loop);
}

void curl_loop_add(struct curl_loop *loop, CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, loop);
    curl_multi_add_handle(loop->multi, handle);
}

void curl_loop_remove(struct curl_loop *loop, CURL *handle)
{
    curl_multi_remove_handle(loop->multi, handle);
}

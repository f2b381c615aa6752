#include "http_client/multi.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/timer.h"
#include "loop/epoll_pin.h"

struct kept_socket {
    curl_socket_t fd;
    struct anchor *anchor;
    bool dropped;
};

/* A socket for which a transfer waits. */
struct watched_socket {
    struct curl_loop *loop;
    CURL *handle; /* NULL once removed: libcurl may go on with the socket, to shut it down */
    curl_socket_t fd;
    struct event *event;
    int ready;
    struct job job;
    LIST_ENTRY(watched_socket) link;
};

struct curl_loop {
    struct event_base *base;
    struct scheduler *scheduler;
    struct curl_loop_options options;
    CURLM *multi;
    struct event *timer;
    struct event *collect;
    struct job collect_rest;
    LIST_HEAD(, watched_socket) watched;
    struct kept_socket *kept; /* of the connections in the pool */
    size_t kept_count;
};

static struct kept_socket *find_kept(const struct curl_loop *loop, curl_socket_t fd)
{
    for (size_t i = 0; i < loop->kept_count; i++)
        if (loop->kept[i].fd == fd)
            return &loop->kept[i];
    return NULL;
}

static curl_socket_t socket_of(CURL *handle)
{
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(handle, CURLINFO_ACTIVESOCKET, &fd);
    return fd;
}

static void *transfer_of(CURL *handle)
{
    char *transfer = NULL;
    curl_easy_getinfo(handle, CURLINFO_PRIVATE, &transfer);
    return transfer;
}

/* Only for a connection that was made: libcurl may close its other sockets without close_socket(). */
static void keep_socket(struct curl_loop *loop, CURL *handle)
{
    curl_socket_t fd = socket_of(handle);
    if (fd == CURL_SOCKET_BAD)
        return;
    struct kept_socket *kept = find_kept(loop, fd);
    if (!kept) {
        loop->kept = memory_resize(loop->kept, (loop->kept_count + 1) * sizeof *kept);
        kept = &loop->kept[loop->kept_count++];
        *kept = (struct kept_socket){ .fd = fd, .anchor = anchor_new(loop->base, fd) };
    }
    anchor_set(kept->anchor);
}

/* Before 8.16 libcurl has no call that empties its pool, but it closes a connection that it finds dead. */
static void drop(const struct curl_loop *loop, struct kept_socket *kept)
{
    kept->dropped = true;
    const struct watched_socket *busy = LIST_FIRST(&loop->watched);
    while (busy && busy->fd != kept->fd)
        busy = LIST_NEXT(busy, link);
    if (!busy)
        shutdown(kept->fd, SHUT_RDWR);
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

static void collect_results(void *arg)
{
    struct curl_loop *loop = arg;
    job_cancel(&loop->collect_rest);
    int left = 0;
    for (CURLMsg *message; (message = curl_multi_info_read(loop->multi, &left));) {
        if (message->data.result == CURLE_OK)
            keep_socket(loop, message->easy_handle);
        loop->options.done(transfer_of(message->easy_handle), message->data.result);
        if (left > 0 && !scheduler_has_time(loop->scheduler, loop->options.lane)) {
            scheduler_defer(loop->scheduler, loop->options.lane, &loop->collect_rest);
            return;
        }
    }
}

static void on_collect(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    collect_results(arg);
}

static void report_received(const struct watched_socket *watched)
{
    struct tcp_info info = { 0 };
    void *transfer = watched->handle ? transfer_of(watched->handle) : NULL;
    if (transfer && getsockopt(watched->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) == 0)
        watched->loop->options.received(transfer, (size_t)info.tcpi_bytes_received);
}

static void serve_socket(void *arg)
{
    const struct watched_socket *watched = arg; /* which the action may free */
    struct curl_loop *loop = watched->loop;
    bool warm = find_kept(loop, watched->fd);
    if (!warm)
        report_received(watched);
    curl_multi_socket_action(loop->multi, watched->fd, watched->ready, &(int){ 0 });
    if (warm)
        event_active(loop->collect, EV_TIMEOUT,
                     0); /* after all ready sockets: like work in a row costs less */
    else
        collect_results(loop); /* so that whole replies do not pile up */
}

static void on_socket(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct watched_socket *watched = arg;
    watched->ready = (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    if (!watched->job.queue)
        scheduler_submit(watched->loop->scheduler, watched->loop->options.lane, &watched->job);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    curl_loop_begin(arg);
}

static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *arg, void *assigned)
{
    struct curl_loop *loop = arg;
    struct watched_socket *watched = assigned;
    if (watched) {
        LIST_REMOVE(watched, link);
        job_cancel(&watched->job);
        event_free(watched->event);
        memory_free(watched);
        watched = NULL;
    }
    if (what != CURL_POLL_REMOVE) {
        watched = memory_new(1, sizeof *watched);
        *watched = (struct watched_socket){
            .loop = loop, .handle = handle, .fd = fd, .job = { .run = serve_socket, .arg = watched }
        };
        int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        watched->event =
            must_have(event_new(loop->base, fd, (short)(events | EV_PERSIST), on_socket, watched));
        event_add(watched->event, NULL);
        LIST_INSERT_HEAD(&loop->watched, watched, link);
    }
    curl_multi_assign(loop->multi, fd, watched);

    struct kept_socket *kept = watched ? NULL : find_kept(loop, fd);
    if (kept && kept->dropped)
        drop(loop, kept);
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

struct curl_loop *curl_loop_new(struct supervisor *supervisor, const struct curl_loop_options *options)
{
    struct curl_loop *loop = memory_new(1, sizeof *loop);
    *loop = (struct curl_loop){ .base = supervisor->base,
                                .scheduler = supervisor->scheduler,
                                .options = *options,
                                .multi = must_have(curl_multi_init()),
                                .collect_rest = { .run = collect_results, .arg = loop } };
    loop->timer = must_have(evtimer_new(loop->base, on_timer, loop));
    loop->collect = must_have(evtimer_new(loop->base, on_collect, loop));
    curl_multi_setopt(loop->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(loop->multi, CURLMOPT_SOCKETDATA, loop);
    curl_multi_setopt(loop->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(loop->multi, CURLMOPT_TIMERDATA, loop);
    curl_multi_setopt(loop->multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    curl_multi_setopt(loop->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, options->max_connections);
    /* By default the pool shrinks between bursts, and each burst then connects anew. */
    curl_multi_setopt(loop->multi, CURLMOPT_MAXCONNECTS, options->max_connections);
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    curl_multi_setopt(loop->multi, CURLMOPT_QUICK_EXIT, 1L); /* else a hung lookup blocks the cleanup */
#endif
    return loop;
}

void curl_loop_free(struct curl_loop *loop)
{
    curl_multi_cleanup(loop->multi);
    job_cancel(&loop->collect_rest);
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
    for (struct watched_socket *at = LIST_FIRST(&loop->watched); at; at = LIST_NEXT(at, link))
        if (at->handle == handle)
            at->handle = NULL;
}

void curl_loop_begin(struct curl_loop *loop)
{
    curl_multi_socket_action(loop->multi, CURL_SOCKET_TIMEOUT, 0, &(int){ 0 });
    event_active(loop->collect, EV_TIMEOUT, 0);
}

/* Newer libcurl trusts a connection that it checked within the last second, and fails a transfer that meets
 * several dead ones. But it can be told to reuse none. */
void curl_loop_drop_connections(struct curl_loop *loop)
{
#if CURL_AT_LEAST_VERSION(8, 16, 0)
    curl_multi_setopt(loop->multi, CURLMOPT_NETWORK_CHANGED, CURLMNWC_CLEAR_CONNS);
#else
    for (size_t i = 0; i < loop->kept_count; i++)
        drop(loop, &loop->kept[i]);
#endif
}

void curl_loop_drop_connection(struct curl_loop *loop, CURL *handle)
{
    struct kept_socket *kept = find_kept(loop, socket_of(handle));
    if (kept && CURL_AT_LEAST_VERSION(8, 16, 0))
        curl_loop_drop_connections(loop);
    else if (kept)
        drop(loop, kept);
}

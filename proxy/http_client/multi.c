#include "http_client/multi.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "loop/epoll_pin.h"

struct kept_socket {
    curl_socket_t fd;
    struct epoll_pin *pin;
    bool dropped;
};

/* A socket for which a transfer waits. */
struct watched_socket {
    struct multi *multi;
    CURL *handle; /* NULL once removed: libcurl may go on with the socket, to shut it down */
    curl_socket_t fd;
    struct event *event;
    int ready;
    struct job job;
    LIST_ENTRY(watched_socket) link;
};

struct multi {
    struct event_base *base;
    struct scheduler *scheduler;
    struct multi_options options;
    CURLM *curl;
    struct event *timer;
    struct job collect_rest;
    LIST_HEAD(, watched_socket) watched;
    struct kept_socket *kept; /* of the connections in the pool */
    size_t kept_count;
};

static struct kept_socket *find_kept(const struct multi *multi, curl_socket_t fd)
{
    for (size_t i = 0; i < multi->kept_count; i++)
        if (multi->kept[i].fd == fd)
            return &multi->kept[i];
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
static void keep_socket(struct multi *multi, CURL *handle)
{
    curl_socket_t fd = socket_of(handle);
    if (fd == CURL_SOCKET_BAD)
        return;
    struct kept_socket *kept = find_kept(multi, fd);
    if (!kept) {
        multi->kept = memory_resize(multi->kept, (multi->kept_count + 1) * sizeof *kept);
        kept = &multi->kept[multi->kept_count++];
        *kept = (struct kept_socket){ .fd = fd, .pin = epoll_pin_new(multi->base, fd) };
    }
    epoll_pin_set(kept->pin);
}

/* Before 8.16 libcurl has no call that empties its pool, but it closes a connection that it finds dead. */
static void drop(const struct multi *multi, struct kept_socket *kept)
{
    kept->dropped = true;
    const struct watched_socket *busy = LIST_FIRST(&multi->watched);
    while (busy && busy->fd != kept->fd)
        busy = LIST_NEXT(busy, link);
    if (!busy)
        shutdown(kept->fd, SHUT_RDWR);
}

static int close_socket(void *arg, curl_socket_t fd)
{
    struct multi *multi = arg;
    struct kept_socket *kept = find_kept(multi, fd);
    if (kept) {
        epoll_pin_free(kept->pin);
        *kept = multi->kept[--multi->kept_count];
    }
    return close(fd);
}

/* Straight after each call into libcurl, so that replies do not pile up. A turn serves its sockets before its
 * timers, so after a stall a reply that was read beats its own deadline. */
static void collect_results(void *arg)
{
    struct multi *multi = arg;
    job_cancel(&multi->collect_rest);
    int left = 0;
    for (CURLMsg *message; (message = curl_multi_info_read(multi->curl, &left));) {
        if (message->data.result == CURLE_OK)
            keep_socket(multi, message->easy_handle);
        multi->options.done(transfer_of(message->easy_handle), message->data.result);
        if (left > 0 && !scheduler_has_time(multi->scheduler, multi->options.lane)) {
            scheduler_defer(multi->scheduler, multi->options.lane, &multi->collect_rest);
            return;
        }
    }
}

static void report_received(const struct watched_socket *watched)
{
    struct tcp_info info = { 0 };
    void *transfer = watched->handle ? transfer_of(watched->handle) : NULL;
    if (transfer && getsockopt(watched->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) == 0)
        watched->multi->options.received(transfer, (size_t)info.tcpi_bytes_received);
}

static void serve_socket(void *arg)
{
    const struct watched_socket *watched = arg; /* which the action may free */
    struct multi *multi = watched->multi;
    if (!find_kept(multi, watched->fd))
        report_received(watched);
    curl_multi_socket_action(multi->curl, watched->fd, watched->ready, &(int){ 0 });
    collect_results(multi);
}

static void on_socket(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct watched_socket *watched = arg;
    watched->ready = (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    if (!watched->job.queue)
        scheduler_submit(watched->multi->scheduler, watched->multi->options.lane, &watched->job);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    multi_begin(arg);
}

static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *arg, void *assigned)
{
    struct multi *multi = arg;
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
            .multi = multi, .handle = handle, .fd = fd, .job = { .run = serve_socket, .arg = watched }
        };
        int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        watched->event =
            must_have(event_new(multi->base, fd, (short)(events | EV_PERSIST), on_socket, watched));
        event_add(watched->event, NULL);
        LIST_INSERT_HEAD(&multi->watched, watched, link);
    }
    curl_multi_assign(multi->curl, fd, watched);

    struct kept_socket *kept = watched ? NULL : find_kept(multi, fd);
    if (kept && kept->dropped)
        drop(multi, kept);
    return 0;
}

static int set_timer(CURLM *curl, long delay_ms, void *arg)
{
    (void)curl;
    struct multi *multi = arg;
    if (delay_ms < 0)
        event_del(multi->timer);
    else
        timer_start(multi->timer, delay_ms);
    return 0;
}

struct multi *multi_new(struct loop *loop, const struct multi_options *options)
{
    struct multi *multi = memory_new(1, sizeof *multi);
    *multi = (struct multi){ .base = loop->base,
                             .scheduler = loop->scheduler,
                             .options = *options,
                             .curl = must_have(curl_multi_init()),
                             .collect_rest = { .run = collect_results, .arg = multi } };
    multi->timer = must_have(evtimer_new(multi->base, on_timer, multi));
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->curl, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    curl_multi_setopt(multi->curl, CURLMOPT_MAX_TOTAL_CONNECTIONS, options->max_connections);
    /* By default the pool shrinks between bursts, and each burst then connects anew. */
    curl_multi_setopt(multi->curl, CURLMOPT_MAXCONNECTS, options->max_connections);
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    curl_multi_setopt(multi->curl, CURLMOPT_QUICK_EXIT, 1L); /* else a hung lookup blocks the cleanup */
#endif
    return multi;
}

void multi_free(struct multi *multi)
{
    curl_multi_cleanup(multi->curl);
    job_cancel(&multi->collect_rest);
    event_free(multi->timer);
    memory_free(multi->kept);
    memory_free(multi);
}

void multi_add(struct multi *multi, CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, multi);
    curl_multi_add_handle(multi->curl, handle);
}

void multi_remove(struct multi *multi, CURL *handle)
{
    curl_multi_remove_handle(multi->curl, handle);
    for (struct watched_socket *at = LIST_FIRST(&multi->watched); at; at = LIST_NEXT(at, link))
        if (at->handle == handle)
            at->handle = NULL;
}

void multi_begin(struct multi *multi)
{
    curl_multi_socket_action(multi->curl, CURL_SOCKET_TIMEOUT, 0, &(int){ 0 });
    collect_results(multi);
}

/* Newer libcurl trusts a connection that it checked within the last second, and fails a transfer that meets
 * several dead ones. But it can be told to reuse none. */
void multi_drop_connections(struct multi *multi)
{
#if CURL_AT_LEAST_VERSION(8, 16, 0)
    curl_multi_setopt(multi->curl, CURLMOPT_NETWORK_CHANGED, CURLMNWC_CLEAR_CONNS);
#else
    for (size_t i = 0; i < multi->kept_count; i++)
        drop(multi, &multi->kept[i]);
#endif
}

void multi_drop_connection(struct multi *multi, CURL *handle)
{
    struct kept_socket *kept = find_kept(multi, socket_of(handle));
    if (kept && CURL_AT_LEAST_VERSION(8, 16, 0))
        multi_drop_connections(multi);
    else if (kept)
        drop(multi, kept);
}

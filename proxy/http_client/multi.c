#include "http_client/multi.h"

#include "base/clock.h"
#include "base/memory.h"

struct multi {
    unsigned users; /* its owner, each transfer, and a call that is under way */
    struct loop *loop;
    enum lane lane;
    CURLM *curl;
    struct event *timer;
};

/* A socket for which libcurl waits. */
struct watched_socket {
    struct multi *multi;
    curl_socket_t fd;
    struct event *event;
    int ready;
    struct job job;
};

/* Results are collected straight away, so that replies do not pile up. A turn serves its sockets before its
 * timers, so after a stall a reply that was read beats its own deadline. */
static void act(struct multi *multi, curl_socket_t fd, int ready)
{
    multi->users++;
    curl_multi_socket_action(multi->curl, fd, ready, &(int){ 0 });
    for (CURLMsg *message; (message = curl_multi_info_read(multi->curl, &(int){ 0 }));) {
        void *private = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&private);
        const struct transfer *transfer = private;
        transfer->done(message->data.result, transfer->arg);
    }
    multi_release(multi);
}

static void serve_socket(void *arg)
{
    const struct watched_socket *watched = arg;
    act(watched->multi, watched->fd, watched->ready);
}

static void on_socket(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct watched_socket *watched = arg;
    watched->ready = (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    if (!watched->job.queue)
        scheduler_submit(watched->multi->loop->scheduler, watched->multi->lane, &watched->job);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    act(arg, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *arg, void *assigned)
{
    (void)handle;
    struct multi *multi = arg;
    struct watched_socket *watched = assigned;
    if (watched) {
        job_cancel(&watched->job);
        event_free(watched->event);
        memory_free(watched);
        watched = NULL;
    }
    if (what != CURL_POLL_REMOVE) {
        watched = memory_new(1, sizeof *watched);
        *watched = (struct watched_socket){ .multi = multi,
                                            .fd = fd,
                                            .job = { .run = serve_socket, .arg = watched } };
        int events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        watched->event =
            must_have(event_new(multi->loop->base, fd, (short)(events | EV_PERSIST), on_socket, watched));
        event_add(watched->event, NULL);
    }
    curl_multi_assign(multi->curl, fd, watched);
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

struct multi *multi_new(struct loop *loop, enum lane lane, long max_connections)
{
    struct multi *multi = memory_new(1, sizeof *multi);
    *multi = (struct multi){ .users = 1, .loop = loop, .lane = lane, .curl = must_have(curl_multi_init()) };
    multi->timer = must_have(evtimer_new(loop->base, on_timer, multi));
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->curl, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    curl_multi_setopt(multi->curl, CURLMOPT_MAX_TOTAL_CONNECTIONS, max_connections);
    /* By default the pool shrinks between bursts, and each burst then connects anew. */
    curl_multi_setopt(multi->curl, CURLMOPT_MAXCONNECTS, max_connections);
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    curl_multi_setopt(multi->curl, CURLMOPT_QUICK_EXIT, 1L); /* else a hung lookup blocks the cleanup */
#endif
    return multi;
}

void multi_release(struct multi *multi)
{
    if (!multi || --multi->users > 0)
        return;
    curl_multi_cleanup(multi->curl);
    event_free(multi->timer);
    memory_free(multi);
}

void transfer_start(struct transfer *transfer, struct multi *multi)
{
    transfer->multi = multi;
    multi->users++;
    curl_easy_setopt(transfer->handle, CURLOPT_PRIVATE, transfer);
    curl_multi_add_handle(multi->curl, transfer->handle);
}

void multi_begin(struct multi *multi)
{
    act(multi, CURL_SOCKET_TIMEOUT, 0);
}

void transfer_stop(struct transfer *transfer)
{
    if (!transfer->multi)
        return;
    curl_multi_remove_handle(transfer->multi->curl, transfer->handle);
    multi_release(transfer->multi);
    transfer->multi = NULL;
}

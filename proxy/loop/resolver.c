#include "loop/resolver.h"

#include <netdb.h>

#include "base/clock.h"
#include "base/text.h"
#include "loop/worker.h"

enum {
    FRESH_MS = 5000,
    FORGET_MS = 120000, /* libcurl keeps no idle connection for longer */
    PATIENCE_MS = 250,  /* before stale addresses are served */
    MAX_ADDRESSES = 32,
    MAX_THREADS = 320, /* more than there can be dependencies, so that each has one */
    /* A lookup whose query was lost may sleep long after the DNS server is back. So one that is this old gets
     * company, while threads are few. */
    STALLED_MS = 4000,
    FEW_THREADS = 16,
};

struct lookup {
    struct worker worker;
    struct host *host;
    LIST_ENTRY(lookup) link;
    struct text addresses; /* the thread touches only these three */
    int status;
    char name[];
};

struct host {
    struct resolver *resolver;
    char *name;
    char *addresses;   /* NULL if none are known */
    bool may_go_stale; /* the last answer, even one without addresses, stands while DNS gives no other */
    int64_t asked_at, answered_at;
    struct event *patience;
    LIST_HEAD(, lookup) lookups; /* newest first */
    TAILQ_HEAD(, question) questions;
    LIST_ENTRY(host) link;
};

struct resolver {
    struct event_base *base;
    bool serves_stale;
    unsigned threads;
    LIST_HEAD(, host) hosts;
};

static void answer(struct host *host)
{
    event_del(host->patience);
    host->answered_at = clock_monotonic_ms();
    for (struct question *question; (question = TAILQ_FIRST(&host->questions));) {
        question_cancel(question);
        question->done(host->addresses, question->arg);
    }
}

static void on_patience_spent(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct host *host = arg;
    if (host->may_go_stale)
        answer(host);
}

static void look_up(void *arg)
{
    struct lookup *lookup = arg;
    struct addrinfo *found = NULL;
    lookup->status =
        getaddrinfo(lookup->name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);
    if (lookup->status != 0)
        return;
    size_t count = 0;
    for (const struct addrinfo *at = found; at && count++ < MAX_ADDRESSES; at = at->ai_next) {
        char host[NI_MAXHOST];
        if (getnameinfo(at->ai_addr, at->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST) == 0 &&
            !strchr(host, '%')) /* CURLOPT_RESOLVE takes no zone */
            text_add_format(&lookup->addresses, at->ai_family == AF_INET6 ? "%s[%s]" : "%s%s",
                            lookup->addresses.length > 0 ? "," : "", host);
    }
    freeaddrinfo(found);
}

static void lookup_free(void *arg)
{
    struct lookup *lookup = arg;
    text_free(&lookup->addresses);
    memory_free(lookup);
}

static void on_looked_up(void *arg)
{
    struct lookup *lookup = arg;
    struct host *host = lookup->host;
    /* An old one that gives up says nothing about the name today. */
    if (lookup->addresses.data || lookup == LIST_FIRST(&host->lookups)) {
        if (lookup->status != EAI_AGAIN || !host->may_go_stale) {
            memory_free(host->addresses);
            host->addresses = string_copy(lookup->addresses.data);
            host->may_go_stale |= host->addresses && host->resolver->serves_stale;
        }
        answer(host);
    }
    host->resolver->threads--;
    LIST_REMOVE(lookup, link);
    lookup_free(lookup);
}

static void start_lookup(struct host *host)
{
    struct lookup *lookup = memory_new(1, sizeof *lookup + strlen(host->name) + 1);
    lookup->worker = (struct worker){ .run = look_up, .done = on_looked_up, .arg = lookup };
    lookup->host = host;
    memcpy(lookup->name, host->name, strlen(host->name));
    if (!worker_start(&lookup->worker, host->resolver->base, &(struct error){ 0 })) {
        lookup_free(lookup);
        return;
    }
    LIST_INSERT_HEAD(&host->lookups, lookup, link);
    host->resolver->threads++;
    host->asked_at = clock_monotonic_ms();
}

static void host_free(struct host *host)
{
    for (struct lookup *lookup = LIST_FIRST(&host->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        worker_abandon(&lookup->worker, lookup_free);
    }
    event_free(host->patience);
    memory_free(host->name);
    memory_free(host->addresses);
    memory_free(host);
}

/* Forgets unused ones on the way. */
static struct host *host_named(struct resolver *resolver, const char *name, int64_t now)
{
    for (struct host *host = LIST_FIRST(&resolver->hosts), *next; host; host = next) {
        next = LIST_NEXT(host, link);
        if (LIST_EMPTY(&host->lookups) && now - host->answered_at >= FORGET_MS) {
            LIST_REMOVE(host, link);
            host_free(host);
        } else if (same_string(host->name, name)) {
            return host;
        }
    }
    struct host *host = memory_new(1, sizeof *host);
    *host = (struct host){ .resolver = resolver, .name = string_copy(name) };
    host->patience = must_have(evtimer_new(resolver->base, on_patience_spent, host));
    TAILQ_INIT(&host->questions);
    LIST_INSERT_HEAD(&resolver->hosts, host, link);
    return host;
}

void resolver_ask(struct resolver *resolver, const char *name, struct question *question)
{
    int64_t now = clock_monotonic_ms();
    struct host *host = host_named(resolver, name, now);
    if ((host->addresses || host->may_go_stale) && now - host->answered_at < FRESH_MS) {
        question->done(host->addresses, question->arg);
        return;
    }
    if (LIST_EMPTY(&host->lookups) ? resolver->threads < MAX_THREADS
                                   : now - host->asked_at >= STALLED_MS && resolver->threads < FEW_THREADS)
        start_lookup(host);
    if (LIST_EMPTY(&host->lookups)) {
        question->done(host->may_go_stale ? host->addresses : NULL, question->arg);
        return;
    }
    question->host = host;
    TAILQ_INSERT_TAIL(&host->questions, question, link);
    if (!evtimer_pending(host->patience, NULL))
        timer_start(host->patience, PATIENCE_MS);
}

void question_cancel(struct question *question)
{
    if (question->host)
        TAILQ_REMOVE(&question->host->questions, question, link);
    question->host = NULL;
}

void resolver_distrust_stale(struct resolver *resolver)
{
    for (struct host *host = LIST_FIRST(&resolver->hosts); host; host = LIST_NEXT(host, link))
        host->may_go_stale = false;
}

struct resolver *resolver_new(struct event_base *base, bool serves_stale)
{
    struct resolver *resolver = memory_new(1, sizeof *resolver);
    *resolver = (struct resolver){ .base = base, .serves_stale = serves_stale };
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    for (struct host *host = LIST_FIRST(&resolver->hosts), *next; host; host = next) {
        next = LIST_NEXT(host, link);
        host_free(host);
    }
    memory_free(resolver);
}

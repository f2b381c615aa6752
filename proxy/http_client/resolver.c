#include "http_client/resolver.h"

#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    REMEMBER_MS = 5000,
    MAX_ADDRESSES = 32,
    STACK_BYTES = 128 * 1024,
    MAX_THREADS = 320, /* more than there can be dependencies, so that each has one */
    /* A lookup whose query was lost may sleep long after the DNS server is back. So one that is this old gets
     * company, while threads are few. */
    STALLED_MS = 4000,
    FEW_THREADS = 16,
};

struct lookup {
    struct resolver *resolver;
    char *name;
    struct text addresses; /* the thread's until `ended` */
    atomic_bool ended;
    bool collected;
    int64_t since; /* it began, or was collected */
    LIST_ENTRY(lookup) link;
};

TAILQ_HEAD(question_list, question);

/* The threads touch only `users` and `bell`. */
struct resolver {
    atomic_uint users; /* the loop and each thread; the last one frees */
    int bell;
    struct event *rung;
    unsigned running;
    LIST_HEAD(, lookup) lookups; /* newest first */
    struct question_list questions;
};

static void lookup_free(struct lookup *lookup)
{
    LIST_REMOVE(lookup, link);
    memory_free(lookup->name);
    text_free(&lookup->addresses);
    memory_free(lookup);
}

static void release(struct resolver *resolver)
{
    if (atomic_fetch_sub(&resolver->users, 1) > 1)
        return;
    for (struct lookup *lookup = LIST_FIRST(&resolver->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        lookup_free(lookup);
    }
    close(resolver->bell);
    memory_free(resolver);
}

static void *look_up(void *arg)
{
    struct lookup *lookup = arg;
    struct resolver *resolver = lookup->resolver;
    struct addrinfo *found = NULL;
    if (getaddrinfo(lookup->name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) == 0) {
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
    atomic_store(&lookup->ended, true); /* from here on the loop may free it */
    eventfd_write(resolver->bell, 1);
    release(resolver);
    return NULL;
}

static bool start_thread(struct lookup *lookup)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* signals are for the loop */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, look_up, lookup) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static bool start_lookup(struct resolver *resolver, const char *name)
{
    struct lookup *lookup = memory_new(1, sizeof *lookup);
    *lookup =
        (struct lookup){ .resolver = resolver, .name = string_copy(name), .since = clock_monotonic_ms() };
    LIST_INSERT_HEAD(&resolver->lookups, lookup, link);
    atomic_fetch_add(&resolver->users, 1);
    if (start_thread(lookup)) {
        resolver->running++;
        return true;
    }
    atomic_fetch_sub(&resolver->users, 1);
    lookup_free(lookup);
    return false;
}

static void answer(struct resolver *resolver, const char *name, const char *addresses)
{
    /* They are set apart first, since each `done` may ask or cancel others. */
    struct question_list answered = TAILQ_HEAD_INITIALIZER(answered);
    for (struct question *question = TAILQ_FIRST(&resolver->questions), *next; question; question = next) {
        next = TAILQ_NEXT(question, link);
        if (same_string(question->name, name)) {
            question_cancel(question);
            question->list = &answered;
            TAILQ_INSERT_TAIL(&answered, question, link);
        }
    }
    for (struct question *question; (question = TAILQ_FIRST(&answered));) {
        question_cancel(question);
        question->done(addresses, question->arg);
    }
}

static struct lookup *find_ended(const struct resolver *resolver)
{
    struct lookup *lookup = LIST_FIRST(&resolver->lookups);
    while (lookup && (lookup->collected || !atomic_load(&lookup->ended)))
        lookup = LIST_NEXT(lookup, link);
    return lookup;
}

static struct lookup *find_newest(const struct resolver *resolver, const char *name)
{
    struct lookup *lookup = LIST_FIRST(&resolver->lookups);
    while (lookup && !same_string(lookup->name, name))
        lookup = LIST_NEXT(lookup, link);
    return lookup;
}

static void on_bell(evutil_socket_t fd, short events, void *arg)
{
    (void)events;
    struct resolver *resolver = arg;
    eventfd_read(fd, &(eventfd_t){ 0 });
    for (struct lookup *lookup; (lookup = find_ended(resolver));) {
        resolver->running--;
        OWNED_STRING name = string_copy(lookup->name);
        OWNED_STRING addresses = string_copy(lookup->addresses.data);
        bool newest = lookup == find_newest(resolver, name);
        lookup->collected = true;
        lookup->since = clock_monotonic_ms();
        if (!addresses)
            lookup_free(lookup);
        if (addresses || newest) /* an old one that gives up says nothing about the name today */
            answer(resolver, name, addresses);
    }
}

/* Forgets old answers on the way. */
static const char *recall(struct resolver *resolver, const char *name, int64_t now)
{
    const char *addresses = NULL;
    for (struct lookup *lookup = LIST_FIRST(&resolver->lookups), *next; lookup; lookup = next) {
        next = LIST_NEXT(lookup, link);
        if (lookup->collected && now - lookup->since >= REMEMBER_MS)
            lookup_free(lookup);
        else if (lookup->collected && !addresses && same_string(lookup->name, name))
            addresses = lookup->addresses.data;
    }
    return addresses;
}

void resolver_ask(struct resolver *resolver, struct question *question)
{
    int64_t now = clock_monotonic_ms();
    OWNED_STRING addresses = string_copy(recall(resolver, question->name, now));
    if (addresses) {
        question->done(addresses, question->arg);
        return;
    }
    const struct lookup *under_way = find_newest(resolver, question->name);
    bool may_start = under_way ? now - under_way->since >= STALLED_MS && resolver->running < FEW_THREADS
                               : resolver->running < MAX_THREADS;
    bool started = may_start && start_lookup(resolver, question->name);
    if (!started && !under_way) {
        question->done(NULL, question->arg);
        return;
    }
    question->list = &resolver->questions;
    TAILQ_INSERT_TAIL(question->list, question, link);
}

void question_cancel(struct question *question)
{
    if (question->list)
        TAILQ_REMOVE(question->list, question, link);
    question->list = NULL;
}

struct resolver *resolver_new(struct event_base *base)
{
    struct resolver *resolver = memory_new(1, sizeof *resolver);
    *resolver = (struct resolver){ .users = 1, .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
    TAILQ_INIT(&resolver->questions);
    resolver->rung = must_have(
        resolver->bell < 0 ? NULL : event_new(base, resolver->bell, EV_READ | EV_PERSIST, on_bell, resolver));
    event_add(resolver->rung, NULL);
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    event_free(resolver->rung);
    release(resolver);
}

#include "loop/tick.h"

#include "base/clock.h"
#include "base/memory.h"

static void on_tick(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct ticker *ticker = arg;
    ticker->count++;
    const struct chore *chore;
    LIST_FOREACH(chore, &ticker->chores, link)
        if (ticker->count % chore->period == 0)
            chore->run(chore->arg);
}

void ticker_init(struct ticker *ticker, struct event_base *base)
{
    *ticker = (struct ticker){ .timer = must_have(event_new(base, -1, EV_PERSIST, on_tick, ticker)) };
    timer_start(ticker->timer, TICK_MS);
}

void ticker_destroy(struct ticker *ticker)
{
    event_free(ticker->timer);
}

void chore_start(struct ticker *ticker, struct chore *chore, unsigned period, void (*run)(void *arg),
                 void *arg)
{
    *chore = (struct chore){ .run = run, .arg = arg, .period = period };
    LIST_INSERT_HEAD(&ticker->chores, chore, link);
}

void chore_stop(struct chore *chore)
{
    if (chore->run)
        LIST_REMOVE(chore, link);
    chore->run = NULL;
}

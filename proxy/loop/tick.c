#include "loop/tick.h"

#include "base/clock.h"
#include "base/memory.h"

static void on_tick(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct ticker *ticker = arg;
    ticker->count++;
    const struct periodic *task;
    LIST_FOREACH(task, &ticker->tasks, link)
        if (ticker->count % task->period == 0)
            task->run(task->arg);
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

void periodic_start(struct ticker *ticker, struct periodic *task, unsigned period, void (*run)(void *arg),
                    void *arg)
{
    *task = (struct periodic){ .run = run, .arg = arg, .period = period };
    LIST_INSERT_HEAD(&ticker->tasks, task, link);
}

void periodic_stop(struct periodic *task)
{
    if (task->run)
        LIST_REMOVE(task, link);
    task->run = NULL;
}

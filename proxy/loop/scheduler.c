#include "loop/scheduler.h"

#include "base/clock.h"
#include "base/memory.h"

/* Under a limit of 100m this is the CPU of one period. A probe on a new connection needs two turns. */
enum { SLICE_US = 10000 };
/* Some jobs cannot be cut that small. After one, a probe gets its turns before the next. */
enum { OVERRUN_US = 4 * SLICE_US, TURNS_OF_REST = 3 };

TAILQ_HEAD(job_queue, job);

struct scheduler {
    struct event_base *base;
    struct event *runner;
    struct job_queue lanes[LANE_COUNT];
    unsigned next_lane;
    struct timeval turn; /* libevent reads the clock once a turn, so its reading tells turns apart */
    int64_t slice_end_us;
    unsigned rest_owed; /* in turns */
    bool resting;       /* in this turn */
};

static bool slice_has_time(struct scheduler *scheduler)
{
    struct timeval turn;
    event_base_gettimeofday_cached(scheduler->base, &turn);
    int64_t now = clock_monotonic_us();
    if (evutil_timercmp(&turn, &scheduler->turn, !=)) {
        scheduler->turn = turn;
        scheduler->slice_end_us = now + SLICE_US;
        scheduler->resting = scheduler->rest_owed > 0;
        scheduler->rest_owed -= scheduler->resting;
    }
    if (!scheduler->resting && now > scheduler->slice_end_us + OVERRUN_US)
        scheduler->rest_owed = TURNS_OF_REST;
    return !scheduler->resting && now < scheduler->slice_end_us;
}

static bool run_next_job(struct scheduler *scheduler)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        struct job *job = TAILQ_FIRST(&scheduler->lanes[scheduler->next_lane++ % LANE_COUNT]);
        if (job) {
            job_cancel(job);
            job->run(job->arg);
            return true;
        }
    }
    return false;
}

/* One job for each call, so that the events which a job makes active run before the time is looked at. The
 * timer's call, once a turn, always runs one: newcomers in other lanes may have used the slice up. */
static void on_runner(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct scheduler *scheduler = arg;
    if (!slice_has_time(scheduler) && (scheduler->resting || !(events & EV_TIMEOUT)))
        timer_start(scheduler->runner, 0);
    else if (run_next_job(scheduler))
        event_active(scheduler->runner, EV_READ, 0);
}

struct scheduler *scheduler_new(struct event_base *base)
{
    struct scheduler *scheduler = memory_new(1, sizeof *scheduler);
    scheduler->base = base;
    scheduler->runner = must_have(evtimer_new(base, on_runner, scheduler));
    for (size_t i = 0; i < LANE_COUNT; i++)
        TAILQ_INIT(&scheduler->lanes[i]);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    event_free(scheduler->runner);
    memory_free(scheduler);
}

bool scheduler_has_time(struct scheduler *scheduler, enum lane lane)
{
    return TAILQ_EMPTY(&scheduler->lanes[lane]) && slice_has_time(scheduler);
}

void scheduler_defer(struct scheduler *scheduler, enum lane lane, struct job *job)
{
    job->queue = &scheduler->lanes[lane];
    TAILQ_INSERT_TAIL(job->queue, job, link);
    if (!evtimer_pending(scheduler->runner, NULL))
        timer_start(scheduler->runner, 0);
}

void scheduler_submit(struct scheduler *scheduler, enum lane lane, struct job *job)
{
    if (scheduler_has_time(scheduler, lane))
        job->run(job->arg);
    else
        scheduler_defer(scheduler, lane, job);
}

void job_cancel(struct job *job)
{
    if (job->queue)
        TAILQ_REMOVE(job->queue, job, link);
    job->queue = NULL;
}

void scheduler_flush(struct scheduler *scheduler)
{
    while (run_next_job(scheduler))
        continue;
}

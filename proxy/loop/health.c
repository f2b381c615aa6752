#include "loop/health.h"

#include "base/clock.h"
#include "base/log_queue.h"

static const char *stop_problem(const struct loop *loop)
{
    return loop->stopping ? "the proxy is stopping" : NULL;
}

static const char *log_problem(const struct loop *loop)
{
    (void)loop;
    return log_queue_problem();
}

/* Each kind of dependency has a check too; see dependency_traits. */
static const struct {
    const char *name;
    const char *(*problem)(const struct loop *loop);
    bool always_listed; /* else only while it fails */
} other_checks[] = {
    { "shutdown", stop_problem, true },
    { "log", log_problem, false },
};

_Static_assert(COUNT_OF(other_checks) <= MAX_OTHER_CHECKS, "struct health must have room");

bool health_assess(const struct loop *loop, struct health *health)
{
    bool present[KIND_COUNT] = { 0 };
    const char *causes[KIND_COUNT] = { 0 };
    int64_t jump_ms = loop_clock_jump_ms(loop); /* which the dependencies learn of at the next tick */
    int64_t now = clock_monotonic_ms() + (jump_ms > 0 ? jump_ms : 0);
    const struct dependency *each;
    TAILQ_FOREACH(each, &loop->dependencies, link) {
        present[each->kind] = true;
        if (!each->gates_readiness || machine_usable(&each->machine, now))
            continue;
        struct error *cause = &health->causes[each->kind];
        const char *earlier = causes[each->kind];
        if (dependency_traits[each->kind].many)
            error_set(cause, "%s%s%s: %s", earlier ? earlier : "", earlier ? "; " : "", each->name,
                      dependency_cause(each));
        else
            error_set(cause, "%s", dependency_cause(each));
        causes[each->kind] = cause->text;
    }
    health->count = 0;
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        if (present[kind] || dependency_traits[kind].always_listed)
            health->checks[health->count++] =
                (struct readiness_check){ dependency_traits[kind].check, causes[kind], false };
    health->of_dependencies = health->count;
    for (size_t i = 0; i < COUNT_OF(other_checks); i++) {
        const char *problem = other_checks[i].problem(loop);
        if (problem || other_checks[i].always_listed)
            health->checks[health->count++] =
                (struct readiness_check){ other_checks[i].name, problem, false };
    }
    return readiness_passes(health->checks, health->count);
}

bool health_write_awaited(const struct loop *loop, struct text *out)
{
    struct health health;
    bool ready = health_assess(loop, &health);
    for (size_t i = 0; i < health.count; i++)
        if (health.checks[i].cause)
            text_add_format(out, "%s%s: %s", out->length ? "; " : "", health.checks[i].name,
                            health.checks[i].cause);
    return ready;
}

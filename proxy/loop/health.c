#include "loop/health.h"

#include "base/clock.h"
#include "base/log_queue.h"

static void add_check(struct health *health, const char *name, const char *cause)
{
    health->checks[health->count++] = (struct readiness_check){ .name = name, .cause = cause };
}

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
        if (dependency_needs_naming(each))
            error_set(cause, "%s%s%s: %s", earlier ? earlier : "", earlier ? "; " : "", each->name,
                      dependency_cause(each));
        else
            error_set(cause, "%s", dependency_cause(each));
        causes[each->kind] = cause->text;
    }
    health->count = 0;
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        if (dependency_traits[kind].check && (present[kind] || dependency_traits[kind].always_listed))
            add_check(health, dependency_traits[kind].check, causes[kind]);
    health->of_dependencies = health->count;
    add_check(health, "shutdown", loop->stopping ? "the proxy is stopping" : NULL);
    if (log_queue_problem())
        add_check(health, "log", log_queue_problem());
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

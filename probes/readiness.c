#include "probes/readiness.h"

static bool blocks(const struct readiness_check *check)
{
    return check->cause && !check->excluded;
}

bool readiness_passes(const struct readiness_check *checks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (blocks(&checks[i]))
            return false;
    return true;
}

void readiness_write_summary(FILE *out, const struct readiness_check *checks, size_t count)
{
    if (readiness_passes(checks, count))
        (void)fputs("OK", out);
    const char *lead = "not ready: ";
    for (size_t i = 0; i < count; i++) {
        if (blocks(&checks[i])) {
            (void)fprintf(out, "%s%s", lead, checks[i].name);
            lead = ", ";
        }
    }
}

void readiness_write_verbose(FILE *out, const struct readiness_check *checks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (blocks(&checks[i]))
            (void)fprintf(out, "[-]%s failed: %s\n", checks[i].name, checks[i].cause);
        else
            (void)fprintf(out, "[+]%s %s\n", checks[i].name, checks[i].excluded ? "excluded: ok" : "ok");
    }
    (void)fprintf(out, "readyz check %s\n", readiness_passes(checks, count) ? "passed" : "failed");
}

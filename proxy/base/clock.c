#include "base/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static int64_t microseconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_monotonic_us(void)
{
    return microseconds_on(CLOCK_MONOTONIC);
}

int64_t clock_monotonic_ms(void)
{
    return clock_monotonic_us() / 1000;
}

int64_t clock_unix_ms(void)
{
    return microseconds_on(CLOCK_REALTIME) / 1000;
}

int64_t clock_unix_seconds(void)
{
    return clock_unix_ms() / 1000;
}

enum { LEAST_JUMP_MS = 900, LONGEST_READING_MS = 50 };

struct instant instant_now(void)
{
    struct instant now;
    do { /* a pause between the two readings would pass for a jump */
        now.monotonic_ms = clock_monotonic_ms();
        now.unix_ms = clock_unix_ms();
    } while (clock_monotonic_ms() - now.monotonic_ms > LONGEST_READING_MS);
    return now;
}

int64_t instant_jump_ms(struct instant from, struct instant to)
{
    int64_t gain_ms = (to.unix_ms - from.unix_ms) - (to.monotonic_ms - from.monotonic_ms);
    return gain_ms > -LEAST_JUMP_MS && gain_ms < LEAST_JUMP_MS ? 0 : gain_ms;
}

int64_t instant_elapsed_ms(struct instant from, struct instant to)
{
    return instant_jump_ms(from, to) < 0 ? to.monotonic_ms - from.monotonic_ms : to.unix_ms - from.unix_ms;
}

#define DIGITS "0123456789"
#define MAX_DURATION_MS (10 * 365 * 24 * 3600e3)

struct time_text timestamp_format(int64_t unix_seconds)
{
    time_t time = unix_seconds;
    struct tm parts;
    if (!gmtime_r(&time, &parts) || parts.tm_year < 1000 - 1900 || parts.tm_year > 9999 - 1900)
        return (struct time_text){ "" };
    /* strftime() takes several times as long, and every token has two of these. */
    struct time_text out = { "0000-00-00T00:00:00Z" };
    const int fields[] = { parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
                           parts.tm_hour,        parts.tm_min,     parts.tm_sec };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char *digit = out.text + strlen("000") + i * strlen("-00");
        for (int rest = fields[i]; rest > 0; rest /= 10)
            *digit-- = (char)('0' + rest % 10);
    }
    return out;
}

/* RFC 3339 section 5.6. Stored files may also have spellings that can mean only one time, such as +0100. */
bool timestamp_parse(const char *text, int64_t *unix_seconds)
{
    struct tm parts = { 0 };
    const char *rest = strspn(text, DIGITS) == 4 ? strptime(text, "%Y-%m-%d", &parts) : NULL;
    rest = rest && *rest && strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, DIGITS);
    if (rest)
        rest = *rest == 'z' ? rest + 1 : strptime(rest, "%z", &parts);
    if (!rest || *rest || parts.tm_sec > 60 || labs(parts.tm_gmtoff) >= 24L * 3600)
        return false;
    struct tm day = { .tm_year = parts.tm_year, .tm_mon = parts.tm_mon, .tm_mday = parts.tm_mday };
    int64_t midnight = timegm(&day);
    if (day.tm_mday != parts.tm_mday) /* timegm() has moved a day that the month lacks into the next */
        return false;
    *unix_seconds = midnight + parts.tm_hour * 3600L + parts.tm_min * 60L + parts.tm_sec - parts.tm_gmtoff;
    return true;
}

struct time_text duration_format(int64_t ms)
{
    struct time_text out;
    if (ms > 0 && ms < 1000)
        (void)snprintf(out.text, sizeof out.text, "%dms", (int)ms);
    else
        (void)snprintf(out.text, sizeof out.text, "%.12gs", (double)ms / 1000);
    return out;
}

static const char *read_duration_part(const char *text, double *total_ms)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = { { "ms", 1 }, { "s", 1e3 }, { "m", 60e3 }, { "h", 3600e3 } };

    const char *unit = text + strspn(text, DIGITS);
    if (unit == text)
        return NULL;
    if (*unit == '.' && isdigit((unsigned char)unit[1]))
        unit += 1 + strspn(unit + 1, DIGITS);
    unit += strspn(unit, " ");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        size_t length = strlen(units[i].name);
        if (strncasecmp(unit, units[i].name, length) == 0) {
            *total_ms += strtod(text, NULL) * units[i].ms;
            return unit + length + strspn(unit + length, " ");
        }
    }
    return NULL;
}

/* `part` is where the reading stopped. */
static const char *duration_fault(const char *part)
{
    const char *number = part + (*part == '-');
    const char *unit = number + strspn(number, DIGITS ".");
    bool has_number = isdigit((unsigned char)*number);
    unit += strspn(unit, " ");
    if (has_number && *part == '-')
        return "is negative, which a duration cannot be";
    if (has_number && !*unit)
        return "has a number without a unit; give a unit, as in 500ms, 10s or 1h30m";
    if (has_number && strchr("dwy", tolower((unsigned char)*unit)))
        return "counts in days, weeks or years; the largest unit is h, so write 24h for a day";
    return "is not a duration; write numbers with the units ms, s, m and h, as in 500ms, 10s or 1h30m";
}

bool duration_read(const char *text, int64_t *ms, struct error *error)
{
    double total = 0;
    const char *part = text + strspn(text, " ");
    if (strcmp(part, "0") != 0) {
        do {
            const char *next = read_duration_part(part, &total);
            if (!next)
                return fail(error, "\"%.80s\" %s", text, duration_fault(part));
            part = next;
        } while (*part);
    }
    if (total > MAX_DURATION_MS)
        return fail(error, "\"%.80s\" is too long; the most is 87600h, which is ten years", text);
    *ms = (int64_t)(total + 0.5); // NOLINT(bugprone-incorrect-roundings): never negative
    return true;
}

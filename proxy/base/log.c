#include "base/log.h"

#include "base/clock.h"
#include "base/json_write.h"
#include "base/utf8.h"

static struct {
    enum log_level level;
    enum log_format format;
} logger = { .level = LOG_LEVEL_INFO };

static const char *const level_names[] = { "DEBUG", "INFO", "WARN", "ERROR" };

void log_configure(enum log_level level, enum log_format format)
{
    logger.level = level;
    logger.format = format;
}

static struct time_text time_with_milliseconds(void)
{
    int64_t now = clock_unix_ms();
    static _Thread_local int64_t formatted_at; /* many lines share a millisecond */
    static _Thread_local struct time_text time;
    if (now == formatted_at)
        return time;
    formatted_at = now;
    time = timestamp_format(now / 1000);
    char *zone = strchr(time.text, 'Z');
    if (zone)
        (void)snprintf(zone, sizeof ".000Z", ".%03uZ", (unsigned)((uint64_t)now % 1000));
    return time;
}

static void add_json_field(struct text *line, const struct log_field *field)
{
    if (field->is_number)
        json_write_integer_member(line, field->name, field->number);
    else if (field->list)
        json_write_list_member(line, field->name, field->list);
    else if (field->string)
        json_write_member(line, field->name, field->string);
}

static void add_text_field(struct text *line, const struct log_field *field)
{
    OWNED_TEXT value = { 0 };
    if (field->is_number)
        text_add_integer(&value, field->number);
    else if (field->list)
        strings_join(field->list, ",", &value);
    else if (field->string)
        text_add(&value, field->string);
    else
        return;
    text_add_format(line, " %s=", field->name);
    const char *string = text_string(&value);
    if (*string && utf8_is_inert(string) && !strpbrk(string, " \"="))
        text_add(line, string);
    else
        json_write_string(line, string);
}

static void write_line(enum log_level level, const char *message, const struct log_field *fields,
                       struct log_waiter *waiter)
{
    bool json = logger.format == LOG_FORMAT_JSON;
    struct time_text time = time_with_milliseconds();
    OWNED_TEXT line = { 0 };
    if (json) {
        text_add(&line, "{");
        json_write_member(&line, "time", time.text);
        json_write_member(&line, "level", level_names[level]);
        json_write_member(&line, "msg", message);
    } else {
        text_add_format(&line, "%s %-5s %s", time.text, level_names[level], message);
    }
    for (; fields && fields->name; fields++)
        (json ? add_json_field : add_text_field)(&line, fields);
    text_add(&line, json ? "}\n" : "\n");
    log_queue_add(&line, waiter);
}

void log_write(enum log_level level, const char *message, const struct log_field *fields)
{
    if (level >= logger.level)
        write_line(level, message, fields, NULL);
}

void log_write_awaited(struct log_waiter *waiter, const char *message, const struct log_field *fields)
{
    if (LOG_LEVEL_INFO >= logger.level)
        write_line(LOG_LEVEL_INFO, message, fields, waiter);
    else
        waiter->wake(true, waiter->arg);
}

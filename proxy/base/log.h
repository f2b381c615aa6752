/* Structured lines on standard error. This is the program's only global state. */
#pragma once

#include "base/log_queue.h"
#include "base/string_list.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR, LOG_LEVEL_NONE };
enum log_format { LOG_FORMAT_JSON, LOG_FORMAT_TEXT };

/* A field whose string or list is NULL is left out. */
struct log_field {
    const char *name;
    const char *string;
    const struct strings *list;
    int64_t number;
    bool is_number;
};

/* clang-format off */
#define LOG_STRING(key, value) { .name = (key), .string = (value) }
#define LOG_LIST(key, value) { .name = (key), .list = (value) }
#define LOG_NUMBER(key, value) { .name = (key), .number = (int64_t)(value), .is_number = true }
#define LOG(level, message, ...) log_write(level, message, (const struct log_field[]){ __VA_ARGS__, { 0 } })
#define LOG_AWAITED(waiter, message, ...) log_write_awaited(waiter, message, (const struct log_field[]){ __VA_ARGS__, { 0 } })
/* clang-format on */

void log_configure(enum log_level level, enum log_format format);

/* `fields` ends with a zeroed one, or is NULL. */
void log_write(enum log_level level, const char *message, const struct log_field *fields);

/* At INFO, for what may happen only once its line is written. Where INFO is off, the waiter is woken at once.
 */
void log_write_awaited(struct log_waiter *waiter, const char *message, const struct log_field *fields);

/* Log lines on their way to standard error. While the loop runs, a reader that stalls cannot block it: lines
 * wait here, within bounds. Like the logger's settings, this is global. */
#pragma once

#include <event2/event.h>

#include "base/text.h"

/* While attached, the lines of one turn of the loop leave together at its end, which is before the replies
 * of that turn do. Otherwise each line leaves at once. */
void log_queue_attach(struct event_base *base);
void log_queue_detach(void);

/* A line that is not `vital` is dropped, and counted, when the reader is far behind. */
void log_queue_add(const struct text *line, bool vital);
uint64_t log_queue_dropped(void);

/* False when vital lines pile up too: whatever needs one must then be refused. */
bool log_queue_has_room(void);

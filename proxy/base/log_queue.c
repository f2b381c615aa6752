#include "base/log_queue.h"

#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/timer.h"

enum { ORDINARY_LIMIT = 512 * 1024, VITAL_LIMIT = 1024 * 1024, RETRY_MS = 5, LAST_WAIT_MS = 1000 };

static struct {
    struct text lines;
    struct event *flush; /* NULL unless attached */
    uint64_t dropped;
} queue;

/* O_NONBLOCK would also change the stream for whoever shares it. But once poll() agrees, PIPE_BUF bytes fit.
 */
static void write_lines(int wait_ms)
{
    size_t done = 0;
    struct pollfd stream = { .fd = STDERR_FILENO, .events = POLLOUT };
    while (done < queue.lines.length && poll(&stream, 1, wait_ms) == 1) {
        const char *start = queue.lines.data + done;
        size_t size = queue.lines.length - done < PIPE_BUF ? queue.lines.length - done : PIPE_BUF;
        const char *line_end = memrchr(start, '\n', size); /* whole lines do not mix with another writer's */
        ssize_t written = write(STDERR_FILENO, start, line_end ? (size_t)(line_end + 1 - start) : size);
        if (written <= 0)
            break;
        done += (size_t)written;
    }
    text_drop_front(&queue.lines, done);
}

static void on_flush(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    write_lines(0);
    if (queue.lines.length > 0)
        timer_start(queue.flush, RETRY_MS);
}

static void write_last_lines(void)
{
    write_lines(LAST_WAIT_MS);
    text_free(&queue.lines);
}

void log_queue_attach(struct event_base *base)
{
    queue.flush = must_have(evtimer_new(base, on_flush, NULL));
}

void log_queue_detach(void)
{
    event_free(queue.flush);
    queue.flush = NULL;
    write_last_lines();
}

void log_queue_add(const struct text *line, bool vital)
{
    if (!vital && queue.lines.length > ORDINARY_LIMIT) {
        queue.dropped++;
        return;
    }
    text_add_bytes(&queue.lines, line->data, line->length);
    if (queue.flush)
        event_active(queue.flush, EV_TIMEOUT, 0);
    else
        write_last_lines();
}

uint64_t log_queue_dropped(void)
{
    return queue.dropped;
}

bool log_queue_has_room(void)
{
    return queue.lines.length < VITAL_LIMIT;
}

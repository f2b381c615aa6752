#include "base/log_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

enum {
    BEHIND_BYTES = 128 * 1024,
    MAX_BYTES = 1024 * 1024,
    MAX_AGE_MS = 2000, /* a line that has waited so long shows that the log is stalled */
    RETRY_MS = 5,
    RETRY_WHEN_FAILING_MS = 100,
};

struct line {
    TAILQ_ENTRY(line) link;
    struct log_waiter *waiter; /* may be NULL */
    int64_t queued_at;
    size_t length;
    size_t written;
    char text[];
};

static struct {
    TAILQ_HEAD(, line) lines;
    TAILQ_HEAD(, log_waiter) to_wake;
    size_t bytes;
    uint64_t dropped;
    int write_error; /* the errno of the last write, if that was more than a full buffer */
    struct error problem;
    struct event *flush; /* NULL unless attached */
    void (*on_change)(void *arg);
    void *arg;
} queue = { .lines = TAILQ_HEAD_INITIALIZER(queue.lines), .to_wake = TAILQ_HEAD_INITIALIZER(queue.to_wake) };

/* Only O_NONBLOCK keeps every kind of stream from blocking: a terminal does so even after poll() has agreed.
 * Others may share the flag, so put back the flags that this returns as soon as the writing is over. */
static int stop_blocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    fcntl(fd, F_SETFL, flags | O_NONBLOCK);
    return flags;
}

bool write_without_waiting(int fd, const char *text)
{
    int flags = stop_blocking(fd);
    bool written = write(fd, text, strlen(text)) > 0;
    fcntl(fd, F_SETFL, flags);
    return written;
}

static void release_waiter(struct line *line)
{
    if (!line->waiter)
        return;
    line->waiter->written = line->written == line->length;
    TAILQ_INSERT_TAIL(&queue.to_wake, line->waiter, link);
    line->waiter = NULL;
}

static void remove_line(struct line *line)
{
    release_waiter(line);
    TAILQ_REMOVE(&queue.lines, line, link);
    queue.bytes -= line->length;
    memory_free(line);
}

/* Up to PIPE_BUF bytes, of whole lines where they fit, so that they do not mix with another writer's. */
static bool write_some_lines(void)
{
    char chunk[PIPE_BUF];
    size_t size = 0;
    struct line *line = TAILQ_FIRST(&queue.lines);
    for (; line && (size == 0 || size + line->length <= sizeof chunk); line = TAILQ_NEXT(line, link)) {
        size_t part =
            line->length - line->written < sizeof chunk ? line->length - line->written : sizeof chunk;
        memcpy(chunk + size, line->text + line->written, part);
        size += part;
    }
    ssize_t result = size > 0 ? write(STDERR_FILENO, chunk, size) : 0;
    queue.write_error = result < 0 && errno != EAGAIN && errno != EINTR ? errno : 0;

    size_t left = result > 0 ? (size_t)result : 0;
    for (struct line *next = TAILQ_FIRST(&queue.lines); (line = next);) {
        next = TAILQ_NEXT(line, link);
        size_t taken = left < line->length - line->written ? left : line->length - line->written;
        line->written += taken;
        left -= taken;
        if (line->written < line->length)
            break;
        remove_line(line);
    }
    return result > 0 || size == 0;
}

static void write_lines(void)
{
    if (TAILQ_EMPTY(&queue.lines))
        return;
    int flags = stop_blocking(STDERR_FILENO);
    while (!TAILQ_EMPTY(&queue.lines) && write_some_lines())
        continue;
    fcntl(STDERR_FILENO, F_SETFL, flags);
}

static void withdraw_awaited_lines(void)
{
    for (struct line *line = TAILQ_FIRST(&queue.lines), *next; line; line = next) {
        next = TAILQ_NEXT(line, link);
        if (line->waiter && line->written == 0) {
            line->written = SIZE_MAX; /* so that an empty one does not count as written */
            remove_line(line);
        } else {
            release_waiter(line);
        }
    }
}

static void wake_waiters(void)
{
    for (struct log_waiter *waiter; (waiter = TAILQ_FIRST(&queue.to_wake));) {
        TAILQ_REMOVE(&queue.to_wake, waiter, link);
        waiter->wake(waiter->written, waiter->arg);
    }
}

static void judge(void)
{
    const struct line *oldest = TAILQ_FIRST(&queue.lines);
    bool worked = !log_queue_problem();
    /* A failure stands until a write succeeds, though the line that met it was withdrawn. */
    if (queue.write_error)
        error_set(&queue.problem, "cannot write to standard error: %s; check where the log goes",
                  strerror(queue.write_error));
    else if (oldest && clock_monotonic_ms() - oldest->queued_at >= MAX_AGE_MS)
        error_set(&queue.problem, "standard error is not being read; check the container runtime or journal");
    else if (worked || !oldest || clock_monotonic_ms() - oldest->queued_at < MAX_AGE_MS / 2)
        queue.problem.text[0] = '\0';
    if (worked != !log_queue_problem() && queue.on_change)
        queue.on_change(queue.arg);
}

static void on_flush(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    write_lines();
    judge();
    if (log_queue_problem())
        withdraw_awaited_lines();
    if (!TAILQ_EMPTY(&queue.lines) && !evtimer_pending(queue.flush, NULL))
        timer_start(queue.flush, log_queue_problem() ? RETRY_WHEN_FAILING_MS : RETRY_MS);
    wake_waiters();
}

void log_queue_attach(struct event_base *base, void (*on_change)(void *arg), void *arg)
{
    queue.flush = must_have(evtimer_new(base, on_flush, NULL));
    queue.on_change = on_change;
    queue.arg = arg;
    event_active(queue.flush, EV_TIMEOUT, 0);
}

void log_queue_detach(void)
{
    queue.on_change = NULL;
    write_lines();
    withdraw_awaited_lines();
    wake_waiters();
    event_free(queue.flush);
    queue.flush = NULL;
}

void log_queue_add(const struct text *text, struct log_waiter *waiter)
{
    if (queue.bytes > MAX_BYTES)
        write_lines();
    if (queue.bytes <= MAX_BYTES) {
        struct line *line = memory_new(1, sizeof *line + text->length);
        *line = (struct line){ .waiter = waiter, .queued_at = clock_monotonic_ms(), .length = text->length };
        memcpy(line->text, text_string(text), text->length);
        TAILQ_INSERT_TAIL(&queue.lines, line, link);
        queue.bytes += line->length;
    } else if (waiter) {
        waiter->written = false;
        TAILQ_INSERT_TAIL(&queue.to_wake, waiter, link);
    } else {
        queue.dropped++;
    }
    if (!queue.flush)
        write_lines();
    else if (!waiter)
        event_active(queue.flush, EV_TIMEOUT, 0);
    else if (!evtimer_pending(queue.flush, NULL)) /* an active event would run after each of a turn's jobs */
        timer_start(queue.flush, 0);
}

uint64_t log_queue_dropped(void)
{
    return queue.dropped;
}

const char *log_queue_problem(void)
{
    return queue.problem.text[0] ? queue.problem.text : NULL;
}

bool log_queue_works(void)
{
    if (log_queue_problem()) {
        write_lines();
        judge();
    }
    return !log_queue_problem();
}

bool log_queue_is_behind(void)
{
    return queue.bytes > BEHIND_BYTES && !log_queue_problem();
}

size_t log_queue_drain(int64_t deadline)
{
    for (write_lines(); !TAILQ_EMPTY(&queue.lines) && !queue.write_error && clock_monotonic_ms() < deadline;
         write_lines())
        poll(NULL, 0, RETRY_MS);
    size_t unwritten = 0;
    const struct line *line;
    TAILQ_FOREACH(line, &queue.lines, link)
        unwritten++;
    return unwritten;
}

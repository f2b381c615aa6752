#include "loop/worker.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The threads wake the loop through one eventfd, which exists while any of them runs. */
static LIST_HEAD(, worker) running;
static int wake_fd;
static struct event *wake;

static void *work(void *arg)
{
    struct worker *worker = arg;
    worker->run(worker->arg);
    if (atomic_exchange(&worker->parted, true))
        worker->discard(worker->arg);
    else
        eventfd_write(wake_fd, 1);
    return NULL;
}

static void unlist(struct worker *worker)
{
    LIST_REMOVE(worker, link);
    worker->running = false;
}

static void close_if_idle(void)
{
    if (!LIST_EMPTY(&running))
        return;
    event_free(wake);
    close(wake_fd);
}

/* One for each call, since `done` may start or cancel others. */
static void on_wake(evutil_socket_t fd, short events, void *arg)
{
    (void)events, (void)arg;
    eventfd_read(fd, &(eventfd_t){ 0 });
    struct worker *worker = LIST_FIRST(&running);
    while (worker && !atomic_load(&worker->parted))
        worker = LIST_NEXT(worker, link);
    if (!worker)
        return;
    eventfd_write(fd, 1);
    worker_cancel(worker);
    worker->done(worker->arg);
}

bool worker_start(struct worker *worker, struct event_base *base, struct error *error)
{
    if (LIST_EMPTY(&running)) {
        if ((wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
            return fail(error, "cannot start a thread: %s", strerror(errno));
        wake = must_have(event_new(base, wake_fd, EV_READ | EV_PERSIST, on_wake, NULL));
        event_add(wake, NULL);
    }
    atomic_store(&worker->parted, false);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* signals are for the loop */
    int cause = pthread_create(&worker->thread, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause != 0) {
        close_if_idle();
        return fail(error, "cannot start a thread: %s", strerror(cause));
    }
    LIST_INSERT_HEAD(&running, worker, link);
    worker->running = true;
    return true;
}

void worker_cancel(struct worker *worker)
{
    if (!worker->running)
        return;
    pthread_join(worker->thread, NULL);
    unlist(worker);
    close_if_idle();
}

void worker_abandon(struct worker *worker, void (*discard)(void *arg))
{
    pthread_t thread = worker->thread;
    unlist(worker);
    worker->discard = discard;
    if (atomic_exchange(&worker->parted, true)) {
        pthread_join(thread, NULL);
        discard(worker->arg);
    } else {
        pthread_detach(thread);
    }
    close_if_idle();
}

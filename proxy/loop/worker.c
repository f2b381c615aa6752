#include "loop/worker.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void *work(void *arg)
{
    struct worker *worker = arg;
    worker->run(worker->arg);
    if (atomic_exchange(&worker->parted, true)) {
        close(worker->end_fd);
        worker->discard(worker->arg);
    } else {
        eventfd_write(worker->end_fd, 1);
    }
    return NULL;
}

static void on_ended(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct worker *worker = arg;
    worker_cancel(worker);
    worker->done(worker->arg);
}

bool worker_start(struct worker *worker, struct event_base *base, struct error *error)
{
    worker->end_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (worker->end_fd < 0)
        return fail(error, "cannot start a thread: %s", strerror(errno));
    atomic_store(&worker->parted, false);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* signals are for the loop */
    int cause = pthread_create(&worker->thread, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause != 0) {
        close(worker->end_fd);
        return fail(error, "cannot start a thread: %s", strerror(cause));
    }
    worker->ended = must_have(event_new(base, worker->end_fd, EV_READ, on_ended, worker));
    event_add(worker->ended, NULL);
    return true;
}

void worker_cancel(struct worker *worker)
{
    if (!worker->ended)
        return;
    pthread_join(worker->thread, NULL);
    event_free(worker->ended);
    worker->ended = NULL;
    close(worker->end_fd);
}

void worker_abandon(struct worker *worker, void (*discard)(void *arg))
{
    pthread_t thread = worker->thread;
    event_free(worker->ended);
    worker->discard = discard;
    if (!atomic_exchange(&worker->parted, true)) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    close(worker->end_fd);
    discard(worker->arg);
}

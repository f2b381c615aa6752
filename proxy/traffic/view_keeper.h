/* Keeps a guard's view fresh. It is a dependency, whose attempt is one conditional GET. */
#pragma once

#include "http_client/fetch.h"
#include "policy/view.h"

/* What is pointed to must outlast the keeper. */
struct view_options {
    const char *service;
    const char *issuer_url;
    const char *identity_file;
    const char *ca_file;
    struct backoff backoff;
    void (*on_view)(void *arg); /* after each reply that gave or confirmed a view, before subscribers hear */
    void *arg;
};

/* Others may read the first five fields. The loop's subscribers hear when they change. */
struct view_keeper {
    struct view *view;   /* NULL until the first, and after the issuer has withdrawn it */
    uint64_t generation; /* goes up whenever `view` changes */
    struct dependency *dependency;
    bool is_withdrawn; /* the issuer's last word was that this guard has no policy */
    struct fetcher *fetcher;

    const char *service;
    const char *identity_file;
    void (*on_view)(void *arg);
    void *arg;
    struct url url;
    struct fetch *fetch;
    struct text identity;     /* as shown by that fetch */
    char *condition;          /* the If-None-Match line for `view`, or NULL */
    struct instant asked;     /* when the last attempt began */
    struct instant confirmed; /* when the issuer last knew `view` to be right */
};

struct view_keeper *view_keeper_new(struct loop *loop, const struct view_options *options,
                                    struct error *error);
void view_keeper_free(struct view_keeper *keeper); /* wakes the dependency's waiters; takes NULL */

int64_t view_keeper_age_ms(const struct view_keeper *keeper, struct instant now); /* if there is a view */

/* The view to judge by. NULL if there is none, or if it is an hour old and does not merely audit. */
const struct view *view_keeper_current(const struct view_keeper *keeper, struct instant now);

/* For any request of the guard to the issuer: its header line, or NULL. `identity` is filled in. */
char *view_keeper_authorization(const struct view_keeper *keeper, struct text *identity, struct error *error);

/* What such a request's failure means. It borrows from `reply`, and invalidates if the view is withdrawn. */
struct attempt_result view_keeper_failure(struct view_keeper *keeper, struct fetch_result *reply,
                                          const struct text *identity);

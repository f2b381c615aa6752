/* Builds the guard and the forwards that the settings ask for. */
#pragma once

#include "api/app_probes.h"
#include "config/settings.h"
#include "traffic/forward.h"
#include "traffic/guard.h"

/* Its user zeroes it and fills in the first two. What cannot be built adds an error and stays NULL. */
struct app_traffic {
    struct settings *settings;
    struct issuance *issuance;
    struct guard *guard;
    struct address guard_addresses[4 * MAX_ADDRESSES]; /* with the link-local ones */
    size_t guard_address_count;
    struct app_probes *app_probes;
    struct forwards *forwards;
    size_t forward_count;
};

/* Once the signer is built. They keep their tokens, but do not listen yet. */
void app_traffic_add_forwards(struct app_traffic *app, const struct strings *known_audiences);

/* For `check`: a guard that only fetches its view. */
void app_traffic_add_idle_guard(struct app_traffic *app);

/* Finds the guard's addresses, and builds the application's probes. It comes before the next two. */
void app_traffic_prepare(struct app_traffic *app);

size_t app_traffic_count_listeners(const struct app_traffic *app);

/* Builds the guard, and opens its listeners and those of the forwards. */
void app_traffic_listen(struct app_traffic *app, struct connections *connections, unsigned max_connections);

void app_traffic_write_metrics(const void *app, struct text *out);

/* The protocol of the guard and the forwards. Its owner judges each request by its head; the relay then
 * passes bytes between the client and one upstream connection as they come. The two connections end together.
 *
 * Before any judging it answers 400 to a malformed request, a wrong number of Host fields, two Authorization
 * fields, CONNECT, and a target that is neither a path nor the "*" of OPTIONS. */
#pragma once

#include "http_server/exchange.h"
#include "http_server/server.h"

struct relay;

/* A server with this protocol has a relay as its `arg`. Several servers may share one. */
extern const struct protocol relay_protocol;

struct relay *relay_new(struct loop *loop, const struct relay_options *options);

/* Ends every admitted exchange for which `cuts` is true, with a reset, and calls `on_end`. Not from a hook.
 */
void relay_cut(struct relay *relay, bool (*cuts)(struct exchange *exchange, void *arg), void *arg);

void relay_free(struct relay *relay); /* after server_free(), which ends a server's exchanges; takes NULL */

/* The protocol of the guard and the forwards. Its owner judges each request by its head; the relay then
 * passes bytes between the client and one upstream connection as they come. The two connections end together,
 * except that the client's outlasts one that was closed for `isolates_bodies`.
 *
 * Before any judging it answers 400 to a malformed request, a wrong number of Host fields, two Authorization
 * fields, CONNECT, and a target that is neither a path nor the "*" of OPTIONS. It answers 503 to a
 * large head while too many such are admitted. */
#pragma once

#include "http_server/relay_hooks.h"
#include "http_server/server.h"

struct relay;

/* A server with this protocol has a relay as its `arg`. Several servers may share one. */
extern const struct protocol relay_protocol;

struct relay *relay_new(struct loop *loop, const struct relay_options *options);

/* Ends every admitted exchange for which `cuts` is true, with a reset, and calls `on_end`. Not from a hook.
 */
void relay_cut(struct relay *relay, bool (*cuts)(struct exchange *exchange, void *arg), void *arg);

void relay_free(struct relay *relay); /* after server_free(), which ends a server's exchanges; takes NULL */

const struct http_head *exchange_request(const struct exchange *exchange); /* as the client sent it */
const char *exchange_peer(const struct exchange *exchange);                /* its IP address */

/* `note_size` bytes for the owner, zeroed before each `judge`. */
void *exchange_note(struct exchange *exchange);

/* Adds a field to what comes next: the request that is admitted, or the refusal. Both strings are copied, and
 * may hold no CR or LF. `drops` is not asked about it, and the client's Connection field cannot remove it. */
void exchange_add_field(struct exchange *exchange, const char *name, const char *value);

void exchange_admit(struct exchange *exchange); /* calls `drops` */

/* Answers with JSON in the form of RFC 6749 section 5.2. */
void exchange_refuse(struct exchange *exchange, int status, const char *error, const char *description);

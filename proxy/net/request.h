/* A request that a server has handed over. It must be answered exactly once, and is gone after that. */
#pragma once

#include "base/text.h"

#define CONTENT_JSON "application/json"
#define CONTENT_TEXT "text/plain; charset=utf-8"

struct request;

bool request_is_get(const struct request *request); /* or HEAD */
bool request_is_post(const struct request *request);

/* As sent, not decoded: a route has one spelling. */
bool request_path_is(const struct request *request, const char *path);
const char *request_query(const struct request *request); /* "" if there is none */

/* Without the white space around it; NULL if absent. */
const char *request_header(const struct request *request, const char *name);
void request_body(const struct request *request, struct text *out);

/* The peer's IP address. */
const char *request_peer(const struct request *request);

/* The name in a verified client certificate, as a new string; or NULL. */
char *request_client_subject(const struct request *request);

/* A connection whose request is held cannot be evicted. So strangers may hold half of a listener, callers
 * with a grant a quarter more, and the rest stays free for probes. */
bool request_may_wait_as_stranger(const struct request *request);
bool request_may_wait_with_grant(const struct request *request);

void request_add_reply_header(struct request *request, const char *name, const char *value);
void request_reply(struct request *request, int status, const char *content_type, const char *body);

/* In the form of RFC 6749 section 5.2. */
void request_reply_error(struct request *request, int status, const char *error, const char *description);

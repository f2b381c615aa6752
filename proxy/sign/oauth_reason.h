/* Finds an OAuth server's reason for a refusal, wherever it has put it. */
#pragma once

#include "http_client/fetch.h"

/* `body` is the parsed reply, or NULL. The words may repeat what was sent, so redact them. */
void oauth_reason_write(const struct fetch_result *result, json_object *body, struct text *out);

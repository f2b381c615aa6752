/* Which failures are worth waiting out, and which are errors. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"
#include "http_client/tls_trace.h"
#include "probes/dependency_machine.h"

enum outcome outcome_of_status(long status);

/* For a transfer that ended in `code`, not CURLE_OK. */
enum outcome outcome_of_transfer(CURLcode code, const struct tls_trace *tls);

/* What an operator can do about it, starting with "; ", or "". For a CA error it ends where the
 * name of the CA setting belongs. */
const char *fix_for_transfer(CURLcode code, const struct tls_trace *tls);
const char *fix_for_status(long status, enum outcome outcome);

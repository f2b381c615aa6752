#include "http_client/document.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

enum { MAX_REDIRECTS = 3 };

static void on_reply(struct fetch_result *result, void *arg);

static bool go_to(struct document_fetch *job, const char *location, const char *bearer_token,
                  struct error *error)
{
    OWNED_URL url = { 0 };
    if (!(job->redirects ? url_parse_foreign : url_parse)(location, &url, error))
        return false;
    if (job->url.https && !url.https)
        return fail(error, "%s is plain http, which may not follow https", url.shown);
    if (job->request.https_only && !url.https && !url.loopback)
        return fail(error, "%s is plain http; use https, or set allow_http", url.shown);
    url_free(&job->url);
    job->url = url;
    url = (struct url){ 0 };

    if (bearer_token && is_quoted(bearer_token))
        LOG(LOG_LEVEL_WARN, "the token in a bearer_token_file " IN_QUOTES, LOG_STRING("url", job->url.shown));
    OWNED_STRING accept = string_join("Accept: ", job->request.accept);
    OWNED_STRING authorization =
        bearer_token && job->url.https ? string_join("Authorization: Bearer ", bearer_token) : NULL;
    struct fetch_request request = { .url = &job->url,
                                     .headers = { accept, authorization },
                                     .timeout_ms = job->request.deadline - clock_monotonic_ms() };
    job->fetch = fetch_start(job->fetcher, &request, on_reply, job);
    return true;
}

static bool follow_redirect(struct document_fetch *job, struct fetch_result *result)
{
    long status = result->status;
    if (!result->location ||
        (status != 301 && status != 302 && status != 303 && status != 307 && status != 308))
        return false;
    if (++job->redirects > MAX_REDIRECTS)
        return fail(&result->error, "%s: more than %d redirects; use the final URL", job->url.shown,
                    MAX_REDIRECTS);
    struct error cause;
    return go_to(job, result->location, NULL, &cause) ||
           fail(&result->error, "refused the redirect from %s: %s", job->url.shown, cause.text);
}

static void on_reply(struct fetch_result *result, void *arg)
{
    struct document_fetch *job = arg;
    job->fetch = NULL;
    if (follow_redirect(job, result))
        return;
    OWNED_JSON json = result->outcome == OUTCOME_OK ? fetch_result_json(result) : NULL;
    struct document document = {
        .json = json,
        .result = { result->outcome, result->error.text, .retry_after_ms = result->retry_after_ms },
        .max_age_ms = result->max_age_ms,
        .status = result->status,
    };
    job->done(&document, job->arg);
}

void document_get(struct document_fetch *job, struct fetcher *fetcher, const struct document_request *request,
                  document_done *done, void *arg)
{
    document_cancel(job);
    *job = (struct document_fetch){ .fetcher = fetcher, .request = *request, .done = done, .arg = arg };
    job->request.url = job->request.bearer_token = NULL;
    struct error error;
    if (!go_to(job, request->url, request->bearer_token, &error))
        done(&(struct document){ .result = { .outcome = OUTCOME_PERMANENT, .error = error.text } }, arg);
}

void document_cancel(struct document_fetch *job)
{
    fetch_cancel(job->fetch);
    job->fetch = NULL;
    url_free(&job->url);
}

json_object *document_read_file(const char *path, enum outcome *outcome, struct error *error)
{
    OWNED_TEXT text = { 0 };
    if (!file_read(path, FILE_MAX_SIZE, &text, error)) {
        *outcome = errno == ENOENT ? OUTCOME_TRANSIENT : OUTCOME_PERMANENT;
        return NULL;
    }
    bool cut_short = false;
    json_object *document = json_parse_object(&text, &(struct json_rules){ .cut_short = &cut_short }, error);
    *outcome = document ? OUTCOME_OK : cut_short ? OUTCOME_TRANSIENT : OUTCOME_PERMANENT;
    if (text.length == 0)
        error_set(error, "%s is empty", path);
    else if (!document)
        error_set(error, "%s is not valid JSON: %s", path, error->text);
    return document;
}

#include "traffic/guard_certificate.h"

#include "keys/certificates.h"

enum { TIMEOUT_MS = 10000 };

static void on_reply(struct fetch_result *reply, void *arg)
{
    struct guard_certificate *certificate = arg;
    certificate->fetch = NULL;
    if (reply->status == 200) {
        kept_certificate_take(certificate->kept, text_string(&reply->body));
    } else {
        struct attempt_result failure =
            view_keeper_failure(certificate->keeper, reply, &certificate->identity);
        failure.invalidates = false; /* callers can then still be told that the guard has no policy */
        kept_certificate_fail(certificate->kept, &failure);
    }
    text_free(&certificate->identity);
}

static void ask(void *arg, EVP_PKEY *key)
{
    struct guard_certificate *certificate = arg;
    struct error error;
    OWNED_STRING authorization =
        view_keeper_authorization(certificate->keeper, &certificate->identity, &error);
    if (!authorization) {
        kept_certificate_fail(certificate->kept,
                              &(struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text });
        return;
    }
    if (certificate->request.length == 0)
        certificate_request_write(key, &certificate->request);
    struct fetch_request request = { .url = &certificate->url,
                                     .method = "POST",
                                     .body = certificate->request.data,
                                     .headers = { authorization, "Content-Type: " CONTENT_PEM },
                                     .timeout_ms = TIMEOUT_MS };
    certificate->fetch = fetch_start(certificate->keeper->fetcher, &request, on_reply, certificate);
}

bool guard_certificate_init(struct guard_certificate *certificate, struct loop *loop,
                            struct view_keeper *keeper, const struct view_options *options,
                            struct error *error)
{
    OWNED_STRING path = string_format("/services/%s/certificate", options->service);
    OWNED_STRING url = url_join(options->issuer_url, path);
    if (!url_parse(url, &certificate->url, error))
        return false;
    certificate->keeper = keeper;
    strings_take(&certificate->hosts, service_host(options->service));
    struct certificate_source source = { .kind = KIND_CERTIFICATE,
                                         .peer = certificate->url.shown,
                                         .hosts = &certificate->hosts,
                                         .backoff = options->backoff,
                                         .may_lack_ca = true,
                                         .ask = ask,
                                         .arg = certificate };
    certificate->kept = kept_certificate_new(loop, certificate_key_new(), &source);
    return true;
}

void guard_certificate_free(struct guard_certificate *certificate)
{
    fetch_cancel(certificate->fetch);
    kept_certificate_free(certificate->kept);
    strings_free(&certificate->hosts);
    url_free(&certificate->url);
    text_free(&certificate->identity);
    text_free(&certificate->request);
}

#include "vault/revoke.h"

#include "base/log.h"

static void warn(const struct error *error)
{
    LOG(LOG_LEVEL_WARN, "Vault token not revoked; it is left to expire", LOG_STRING("error", error->text));
}

static void on_reply(const struct vault_reply *reply, void *arg)
{
    *(bool *)arg = true;
    if (reply->status == 204 || reply->problem == VAULT_FINE)
        log_write(LOG_LEVEL_INFO, "Vault token revoked", NULL);
    else
        warn(&reply->error);
}

void vault_revoke(struct loop *loop, const struct vault_http_options *options, const char *token,
                  int64_t deadline)
{
    struct error error;
    struct vault_http *http = vault_http_new(loop, options, &error);
    if (!http) {
        warn(&error);
        return;
    }
    bool done = false;
    vault_http_send(http, &(struct vault_request){ "POST", "auth/token/revoke-self", "{}", deadline }, token,
                    on_reply, &done);
    while (!done && event_base_loop(loop->base, EVLOOP_ONCE) == 0)
        continue;
    vault_http_close(http);
    vault_http_free(http);
}

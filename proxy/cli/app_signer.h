/* Builds the signer that the settings select, and ends its login. */
#pragma once

#include "config/settings.h"
#include "issuance/issuance.h"
#include "keys/key_store.h"
#include "net/form.h"

/* What a signer is built from, and what must outlast it. Its user zeroes it and fills in the first two. */
struct app_signer {
    struct settings *settings;
    struct issuance *issuance;
    char *token_url; /* these two are below ISSUER_URL */
    char *introspection_url;
    struct form oauth_params;
    struct strings fixed_scopes; /* by those */
    struct strings fixed_audiences;
    struct text login_token; /* what our login to Vault leaves behind, once the signer is freed */
};

void app_signer_build(struct app_signer *app); /* into the issuance; or it adds an error */
void app_signer_log_out(struct app_signer *app, int64_t deadline); /* once the signer is freed */
void app_signer_free(struct app_signer *app);

struct key_store *open_key_store(const struct settings *settings, struct loop *loop, struct error *error);
struct key_store *open_ca_store(const struct settings *settings, struct loop *loop, struct error *error);

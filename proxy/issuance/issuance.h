/* The one way to a token, for both routes: dependencies, caller, rate, grant, signer, audit line, reply. */
#pragma once

#include "api/api.h"
#include "api/wish.h"

/* What differs between the routes. */
struct token_dialect {
    enum token_route route;
    const char *path;
    bool (*read_wish)(const struct call *call, struct wish *wish, struct denial *denial);
    void (*write_token)(const struct minted *minted, const struct wish *wish, const struct service *service,
                        struct text *body);
};

extern const struct token_dialect admin_keys_dialect;
extern const struct token_dialect exchange_dialect;

void issuance_start(const struct call *call, const struct token_dialect *dialect);

/* A token that never changes: VAULT_TOKEN, or none at all. */
#include "vault/token.h"

struct fixed_token {
    struct vault_token source;
    const char *token;
};

static const char *get(struct vault_token *source, struct vault_reply *why)
{
    (void)why;
    return ((struct fixed_token *)source)->token;
}

static bool refused(struct vault_token *source, const char *token, bool dead)
{
    (void)source, (void)token, (void)dead;
    return false;
}

static void free_source(struct vault_token *source)
{
    memory_free(source);
}

struct vault_token *vault_token_fixed_new(const char *token)
{
    struct fixed_token *self = memory_new(1, sizeof *self);
    *self = (struct fixed_token){ { .get = get, .refused = refused, .free = free_source }, token };
    return &self->source;
}

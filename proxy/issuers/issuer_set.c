#include "issuers/issuer_set.h"

bool issuer_set_start(struct issuer_set *set, const struct issuer_set *old, const struct trust_policy *policy,
                      const struct issuer_options *options, struct error *error)
{
    for (; set->count < policy->issuer_count; set->count++) {
        const struct issuer_source *source = &policy->issuers[set->count].source;
        size_t at = 0;
        while (at < old->count && !issuer_serves(old->issuers[at], source))
            at++;
        set->issuers[set->count] = at < old->count ? old->issuers[at] : issuer_new(source, options, error);
        if (!set->issuers[set->count]) {
            issuer_set_stop(set, old);
            return fail(error, "issuers[%zu].ca_file: %s", set->count, error->text);
        }
    }
    for (size_t i = 0; i < set->count; i++)
        issuer_adopt(set->issuers[i], &policy->issuers[i].source);
    return true;
}

void issuer_set_stop(const struct issuer_set *set, const struct issuer_set *kept)
{
    for (size_t i = 0; i < set->count; i++) {
        size_t at = 0;
        while (at < kept->count && kept->issuers[at] != set->issuers[i])
            at++;
        if (at == kept->count)
            issuer_free(set->issuers[i]);
    }
}

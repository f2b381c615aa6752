#include "policy/service_callers.h"

#include "base/json_write.h"
#include "jose/claims.h"
#include "policy/rules.h"
#include "policy/unverified.h"

/* A new string, or NULL. */
static char *account_of(const char *subject)
{
    if (!subject || !starts_with(subject, ACCOUNT_SUBJECT))
        return NULL;
    const char *namespace = subject + strlen(ACCOUNT_SUBJECT);
    size_t length = dns_label_length(namespace);
    if (length == 0 || namespace[length] != ':')
        return NULL;
    const char *name = namespace + length + 1;
    return *name && !strpbrk(name, ":/") ? string_format("%.*s/%s", (int)length, namespace, name) : NULL;
}

static bool is_let_in(const struct caller *caller)
{
    const struct rule *rule = caller->issuer->for_services;
    for (size_t i = 0; rule && i < rule->condition_count; i++)
        if (!condition_holds(&rule->conditions[i], claim_named(caller->claims, rule->conditions[i].name)))
            return false;
    struct error unused;
    return rule && unverified_check_conditions(rule, caller->claims, &unused);
}

void service_caller_identify(const struct trust_policy *policy, const struct caller *caller,
                             struct service_caller *out)
{
    out->subject = string_join(caller_prefix(caller), caller->subject);
    out->is_let_in = is_let_in(caller);
    if (caller->issuer == trust_policy_find_named(policy, IN_CLUSTER))
        out->account = account_of(json_string_member(caller->claims, "sub"));
}

void service_caller_write(const struct service_caller *caller, struct text *out)
{
    text_add(out, ",\"" CALLER_CLAIM "\":{");
    if (caller->account)
        json_write_member(out, "service_account", caller->account);
    json_write_boolean_member(out, "for_services", caller->is_let_in);
    text_add(out, "}");
}

void service_caller_read(const struct jwt *jwt, struct service_caller *out)
{
    json_object *claim = json_member(jwt->claims, CALLER_CLAIM);
    *out = (struct service_caller){ .subject = string_copy(jwt->subject),
                                    .account = string_copy(json_string_member(claim, "service_account")),
                                    .is_let_in = json_is_true(json_member(claim, "for_services")),
                                    .jti = string_copy(json_string_member(jwt->claims, "jti")),
                                    .expires_at = jwt->expires_at };
}

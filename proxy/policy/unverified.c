#include "policy/unverified.h"

#include <strings.h>

static const struct {
    const char *address, *flag;
} kinds[] = {
    { "email", "email_verified" },
    { "email", "verified_email" }, /* Google's older name */
    { "email", "xms_edov" },       /* Microsoft Entra ID's */
    { "phone_number", "phone_number_verified" },
};

struct use {
    const struct rule *rule;
    json_object *claims;
    bool is_added; /* in add_claims, where it is enough to pass the flag on as well */
};

/* Cognito, Apple and others write the boolean as a string. Whatever is not a yes is a no. */
static bool says_no(json_object *claims, const char *flag)
{
    json_object *value;
    return claim_find(claims, flag, &value) && !json_is_true(value) &&
           !(json_string(value) && strcasecmp(json_string(value), "true") == 0);
}

static bool adds_claim(const struct grant *grant, const char *claim)
{
    for (size_t i = 0; i < grant->added_count; i++) {
        const char *at = grant->added[i].value;
        OWNED_STRING name = grant->added[i].is_template ? template_next_claim(&at) : NULL;
        if (name && same_claim(name, claim))
            return true;
    }
    return false;
}

static bool check_flag(const struct use *use, const char *name, const char *flag, struct error *error)
{
    if (!says_no(use->claims, flag) || (use->is_added && adds_claim(&use->rule->grant, flag)))
        return true;
    for (size_t i = 0; i < use->rule->condition_count; i++)
        if (same_claim(use->rule->conditions[i].name, flag))
            return true;
    return fail(error,
                "the claim %.80s is an address that its issuer calls unverified; to accept that, give the "
                "rule a condition on %.80s",
                name, flag);
}

bool unverified_may_accept(const struct rule *rule)
{
    for (const struct condition *each = rule->conditions; each < rule->conditions + rule->condition_count;
         each++)
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            if ((each->accepts_false || each->pattern_count > 0) && strstr(each->name, kinds[i].flag))
                return true;
    return false;
}

/* Where `address` stands in `name` as the claim that is meant, or as the list that it indexes; or NULL. */
static const char *find_address(const char *name, const char *address)
{
    for (const char *at = name; (at = strstr(at, address)); at++)
        if (!at[strlen(address)] || at[strlen(address)] == '/')
            return at;
    return NULL;
}

static bool repeats(json_object *value, const char *address)
{
    for (size_t i = 0; i < json_array_length(value); i++) {
        const char *element = json_string(json_object_array_get_idx(value, i));
        if (element && strcasecmp(element, address) == 0)
            return true;
    }
    return json_string(value) && strcasecmp(json_string(value), address) == 0;
}

static bool check_claim(const struct use *use, const char *name, struct error *error)
{
    /* Issuers repeat the address under other names, such as preferred_username. But `sub` is their own word
     * for the account, whatever it looks like. */
    if (same_claim(name, "sub"))
        return true;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const char *at = find_address(name, kinds[i].address);
        OWNED_STRING beside = at ? string_format("%.*s%s", (int)(at - name), name, kinds[i].flag) : NULL;
        if (beside && !check_flag(use, name, beside, error))
            return false;
        const char *address = json_string_member(use->claims, kinds[i].address);
        if (address && says_no(use->claims, kinds[i].flag) &&
            repeats(claim_named(use->claims, name), address) && !check_flag(use, name, kinds[i].flag, error))
            return false;
    }
    return true;
}

bool unverified_check_conditions(const struct rule *rule, json_object *claims, struct error *error)
{
    struct use use = { rule, claims, false };
    for (size_t i = 0; i < rule->condition_count; i++)
        if (!check_claim(&use, rule->conditions[i].name, error))
            return false;
    return check_claim(&use, rule->issuer->profile.subject_claim, error);
}

bool unverified_check_template(const struct rule *rule, const char *template, enum template_use purpose,
                               json_object *claims, struct error *error)
{
    struct use use = { rule, claims, purpose == TEMPLATE_CLAIM };
    for (;;) {
        OWNED_STRING name = template_next_claim(&template);
        if (!name)
            return true;
        if (!check_claim(&use, name, error))
            return false;
    }
}

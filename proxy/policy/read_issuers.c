/* Reads the issuers of the trust file. */
#include <stdlib.h>
#include <strings.h>

#include "net/url.h"
#include "policy/sections.h"

enum { DEFAULT_ATTEMPTS = 5, MAX_ATTEMPTS = 1000000 };

static bool read_attempts(const char *value, unsigned *out)
{
    char *end = NULL;
    long long attempts = strtoll(value, &end, 10);
    *out = (unsigned)attempts;
    return end == json_text_end(value) && attempts >= 0 && attempts <= MAX_ATTEMPTS;
}

static void read_resolve(const struct reader *reader, struct issuer_source *source)
{
    static const char *const modes[] = { [RESOLVE_BACKGROUND] = "background",
                                         [RESOLVE_REQUIRED] = "required",
                                         [RESOLVE_ON_DEMAND] = "on-demand" };
    const char *mode = reader_string(reader, "resolve", OPTIONAL);
    size_t found = 0;
    while (mode && found < COUNT_OF(modes) && strcasecmp(mode, modes[found]) != 0)
        found++;
    if (found == COUNT_OF(modes))
        reader_error(reader, "resolve", "it must be required, background or on-demand");
    if (found == COUNT_OF(modes) || (!mode && reader_value(reader, "resolve")))
        return; /* without the mode, "attempts" cannot be judged */
    source->resolve = (enum resolve_mode)found;

    source->attempts = DEFAULT_ATTEMPTS;
    const char *attempts = reader_value(reader, "attempts");
    if (attempts && source->resolve != RESOLVE_REQUIRED)
        reader_error(reader, "attempts", "it applies only with \"resolve\": \"required\"");
    else if (attempts && !read_attempts(attempts, &source->attempts))
        reader_error(reader, "attempts", "it must be a whole number without quotes; 0 waits for ever");
}

static void check_fetched_url(const struct reader *reader, const char *key, const char *text,
                              const struct issuer_source *source)
{
    OWNED_URL url = { 0 };
    struct error error;
    if (!url_parse(text, &url, &error))
        reader_error(reader, key, "%s", error.text);
    else if (!url.https && source->bearer_token_file)
        reader_error(reader, key, "it must be https, since bearer_token_file is set");
    else if (!url.https && !url.loopback && !source->allow_http)
        reader_error(reader, key, "it is plain http; use https, or set \"allow_http\": true");
}

static void read_source(const struct reader *reader, struct issuer_source *source)
{
    source->url = reader_issuer_url(reader, "url", REQUIRED);
    source->discovery_url = reader_string(reader, "discovery_url", OPTIONAL);
    source->jwks_url = reader_string(reader, "jwks_url", OPTIONAL);
    source->ca_file = reader_string(reader, "ca_file", OPTIONAL);
    source->bearer_token_file = reader_string(reader, "bearer_token_file", OPTIONAL);
    source->jwks_file = reader_string(reader, "jwks_file", OPTIONAL);
    source->allow_http = reader_boolean(reader, "allow_http");
    read_resolve(reader, source);

    if (source->url && strstr(source->url, "/" DISCOVERY_PATH))
        reader_error(reader, "url", "it must be the issuer itself, as in \"iss\"; drop /" DISCOVERY_PATH);
    /* Beside a source of keys, a url is only a name, whatever it says. */
    if (source->url && strcasecmp(source->url, IN_CLUSTER) == 0 && !source->jwks_url &&
        !source->discovery_url && !source->jwks_file) {
        source->in_cluster = same_string(source->url, IN_CLUSTER);
        if (!source->in_cluster)
            reader_error(reader, "url", "write " IN_CLUSTER " in lower case");
        else if (source->ca_file || source->bearer_token_file || source->allow_http)
            reader_error(reader, "url",
                         IN_CLUSTER
                         " takes no ca_file, bearer_token_file or allow_http; it uses the pod's own");
        return;
    }
    if (source->jwks_file) {
        static const char *const for_fetching[] = { "discovery_url", "jwks_url", "ca_file",
                                                    "bearer_token_file", NULL };
        reader_refuse_keys(reader, for_fetching, "nothing is fetched when jwks_file is set; keep one");
        return;
    }
    if (source->discovery_url && source->jwks_url)
        reader_error(reader, "discovery_url", "it is never fetched when jwks_url is set; keep one");
    /* With an override the url is only a name, and is never fetched. */
    if (source->jwks_url)
        check_fetched_url(reader, "jwks_url", source->jwks_url, source);
    else if (source->discovery_url)
        check_fetched_url(reader, "discovery_url", source->discovery_url, source);
    else if (source->url)
        check_fetched_url(reader, "url", source->url, source);
    if (source->bearer_token_file && !source->ca_file)
        reader_error(reader, "bearer_token_file",
                     "it needs ca_file, so that the token goes only to this issuer");
}

/* Two entries for the pod's cluster have the same callers, so their subjects need not be kept apart. */
static bool are_twins(const struct trust_file_options *options, const struct issuer_source *a,
                      const struct issuer_source *b)
{
    const char *other = a->in_cluster ? b->url : b->in_cluster ? a->url : NULL;
    return other && strings_contain(&options->cluster.names, other);
}

static void check_against_earlier(const struct reader *reader, const struct trusted_issuer *issuer)
{
    const struct trust_policy *policy = reader->policy;
    for (const struct trusted_issuer *other = policy->issuers; other < issuer; other++) {
        const char *prefix = issuer->subject_prefix;
        if (issuer->source.url && same_string(issuer->source.url, other->source.url))
            reader_error(reader, "url", "%s is listed twice; merge this with issuers[%td]",
                         issuer->source.url, other - policy->issuers);
        else if (prefix && other->subject_prefix &&
                 !are_twins(reader->options, &issuer->source, &other->source) &&
                 (starts_with(prefix, other->subject_prefix) || starts_with(other->subject_prefix, prefix)))
            reader_error(reader, "subject_prefix",
                         "it and that of issuers[%td] must not start with one another",
                         other - policy->issuers);
    }
}

static char *read_claim_name(const struct reader *reader, const char *key, const char *usual)
{
    char *name = reader_string(reader, key, OPTIONAL);
    if (name && claim_name_error(name))
        reader_error(reader, key, "%s", claim_name_error(name));
    return name ? name : policy_copy(reader->policy, usual);
}

static void read_issuer(const struct reader *reader, struct trusted_issuer *issuer)
{
    const struct trust_policy *policy = reader->policy;
    bool plugin = reader->options->roles;
    read_source(reader, &issuer->source);
    issuer->profile.audiences = reader_strings(reader, "audiences", REQUIRED);
    issuer->profile.audience_claim = read_claim_name(reader, "audience_claim", "aud");
    issuer->profile.subject_claim = read_claim_name(reader, "subject_claim", "sub");
    issuer->subject_prefix = reader_string(reader, "subject_prefix", OPTIONAL);
    if (plugin && issuer->subject_prefix)
        reader_error(reader, "subject_prefix", PLUGIN_CANNOT);
    const struct trusted_issuer *bare = policy->issuers;
    while (bare < issuer &&
           (bare->subject_prefix || are_twins(reader->options, &issuer->source, &bare->source)))
        bare++;
    if (!plugin && bare < issuer && !reader_value(reader, "subject_prefix"))
        reader_error(reader, "subject_prefix",
                     "only one issuer may have none, as two can have an \"admin\"; give one to this issuer "
                     "or to issuers[%td]",
                     bare - policy->issuers);
    check_against_earlier(reader, issuer);
    if (!reader_value(reader, "for_services"))
        return;
    if (plugin)
        reader_error(reader, "for_services", NEEDS_OUR_KEYS);
    issuer->for_services = arena_array(reader->arena, 1, sizeof *issuer->for_services);
    issuer->for_services->issuer = issuer;
    read_conditions(reader, "for_services", issuer->for_services, true);
}

void read_issuers(const struct reader *top)
{
    static const char *const keys[] = { "url",           "audiences",      "resolve",   "attempts",
                                        "discovery_url", "jwks_url",       "ca_file",   "bearer_token_file",
                                        "allow_http",    "subject_prefix", "jwks_file", "audience_claim",
                                        "subject_claim", "for_services",   NULL };
    struct trust_policy *policy = top->policy;
    policy->issuer_count = reader_list_length(top, "issuers", MAX_ISSUERS);
    policy->issuers = arena_array(top->arena, policy->issuer_count, sizeof *policy->issuers);
    struct reader reader = { 0 };
    for (size_t i = 0; i < policy->issuer_count; i++)
        if (reader_next_object(&reader, top, "issuers", i, keys))
            read_issuer(&reader, &policy->issuers[i]);
}

/* Each case starts from a valid token and changes one thing. */
#include "documents.h"
#include "jose/base64url.h"
#include "jose/jwt.h"

enum { NOW = 1000, ED25519_SIGNATURE_SIZE = 64 };

#define HEADER "{'alg':'EdDSA','kid':'good'}"
#define ISS "'iss':'https://idp.test'"
#define SUB "'sub':'alice'"
#define AUD "'aud':'proxy'"
#define EXP "'exp':2000"
#define CLAIMS_WITH(more) "{" ISS "," SUB "," AUD "," EXP more "}"
#define CLAIMS CLAIMS_WITH("")

static struct jwks keys;

static void add_key(const char *kid)
{
    jwks_add(&keys, (struct jwk){ .key = must_have(EVP_PKEY_Q_keygen(NULL, NULL, "ED25519")),
                                  .kind = KEY_ED25519,
                                  .kid = string_copy(kid) });
}

static void make_keys(void)
{
    add_key("other");
    add_key("good");
}

static void free_keys(void)
{
    jwks_free(&keys);
}

static void add_part(struct text *token, const char *json)
{
    OWNED_TEXT part = { 0 };
    add_json(&part, json);
    base64url_encode(part.data, part.length, token);
}

/* With the last of the keys. */
static void sign(const char *header, const char *claims, struct text *token)
{
    add_part(token, header);
    text_add(token, ".");
    add_part(token, claims);
    unsigned char signature[ED25519_SIGNATURE_SIZE];
    size_t length = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    ck_assert_int_eq(EVP_DigestSignInit(context, NULL, NULL, NULL, keys.keys[keys.count - 1].key), 1);
    ck_assert_int_eq(EVP_DigestSign(context, signature, &length, (unsigned char *)token->data, token->length),
                     1);
    EVP_MD_CTX_free(context);
    text_add(token, ".");
    base64url_encode(signature, length, token);
}

static bool accepts(const char *token, struct error *error)
{
    OWNED_JWT jwt = { 0 };
    OWNED_STRINGS audiences = { 0 };
    strings_add_split(&audiences, "proxy second", " ");
    return jwt_parse(token, &jwt, error) && jwt_check_signature(&jwt, &keys, error) == SIGNATURE_GOOD &&
           jwt_check_claims(&jwt, &(struct jwt_profile){ .audiences = audiences }, NOW, error);
}

static void assert_refused(const char *token, const char *reason)
{
    struct error error;
    ck_assert_msg(!accepts(token, &error), "accepted in spite of: %s", reason);
    ASSERT_MENTIONS(error.text, reason);
}

static const char *const valid[][2] = {
    { HEADER, CLAIMS },
    { "{'alg':'EdDSA'}", CLAIMS },
    { "{'alg':'EdDSA','kid':''}", CLAIMS },
    { "{'alg':'EdDSA','kid':null}", CLAIMS },
    { "{'alg':'Ed25519','kid':'good'}", CLAIMS },
    { "{'typ':'at+jwt','alg':'EdDSA','kid':'good','x5t':'abc','nonce':'n'}", CLAIMS },
    { " {\r\n 'alg' : 'EdDSA'\t}\n", "\n" CLAIMS "\r\n" },
    { "{'\\u0061lg':'Ed\\u0044SA'}", "{'iss':'https:\\/\\/idp.test'," SUB "," AUD "," EXP "}" },
    { HEADER, "{" ISS "," SUB ",'aud':['else','second']," EXP "}" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':2000.5}" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':2e3}" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':253402300800}" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':941}" },
    { HEADER, CLAIMS_WITH(",'nbf':1060") },
    { HEADER, CLAIMS_WITH(",'nbf':0,'iat':5000") },
    { HEADER,
      CLAIMS_WITH(",'name':'Zo\xc3\xab \\ud83d\\ude00','':null,'id':123456789012345678901234567890") },
};

START_TEST(every_valid_form_is_accepted)
{
    OWNED_TEXT token = { 0 };
    sign(valid[_i][0], valid[_i][1], &token);
    struct error error;
    ck_assert_msg(accepts(token.data, &error), "%s", error.text);
}

static const char *const defects[][3] = {
    { "", CLAIMS, "header is not valid JSON" },
    { "['EdDSA']", CLAIMS, "header is not valid JSON" },
    { "{'alg':'none','alg':'EdDSA'}", CLAIMS, "\"alg\" is repeated" },
    { "{'kid':'good'}", CLAIMS, "algorithm \"\" is not accepted" },
    { "{'alg':['EdDSA']}", CLAIMS, "algorithm \"\" is not accepted" },
    { "{'alg':'none'}", CLAIMS, "\"none\" is not accepted" },
    { "{'alg':'HS256'}", CLAIMS, "\"HS256\" is not accepted" },
    { "{'alg':'eddsa'}", CLAIMS, "\"eddsa\" is not accepted" },
    { "{'alg':'ES256','kid':'good'}", CLAIMS, "ES256 does not fit the key" },
    { "{'alg':'RS256'}", CLAIMS, "publishes no RS256 key" },
    { "{'alg':'EdDSA','crit':['b64'],'b64':false}", CLAIMS, "\"crit\"" },
    { "{'alg':'EdDSA','crit':[]}", CLAIMS, "\"crit\"" },
    { "{'alg':'EdDSA','kid':7}", CLAIMS, "\"kid\" is not a string" },
    { "{'alg':'EdDSA','kid':'unknown'}", CLAIMS, "kid \"unknown\"" },
    { "{'alg':'EdDSA','kid':'other'}", CLAIMS, "signature is wrong" },
    { HEADER, "", "claims are not valid JSON" },
    { HEADER, CLAIMS "{}", "claims are not valid JSON" },
    { HEADER, CLAIMS_WITH(",'s\\u0075b':'root'"), "\"sub\" is repeated" },
    { HEADER, CLAIMS_WITH(",'name':'\xff'"), "not UTF-8" },
    { HEADER, "{" ISS ",'sub':'root\\u0000alice'," AUD "," EXP "}", "\\u0000" },
    { HEADER, "{" SUB "," AUD "," EXP "}", "names no issuer" },
    { HEADER, "{'iss':['https://idp.test']," SUB "," AUD "," EXP "}", "names no issuer" },
    { HEADER, "{" ISS "," SUB "," EXP "}", "audience" },
    { HEADER, "{" ISS "," SUB ",'aud':'Proxy'," EXP "}", "audience" },
    { HEADER, "{" ISS "," SUB ",'aud':'proxy second'," EXP "}", "audience" },
    { HEADER, "{" ISS "," SUB ",'aud':[]," EXP "}", "audience" },
    { HEADER, "{" ISS "," SUB ",'aud':[['proxy']]," EXP "}", "audience" },
    { HEADER, "{" ISS "," SUB "," AUD "}", "needs an expiry" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':'2000'}", "needs an expiry" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':1e999}", "needs an expiry" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':99999999999999999999}", "needs an expiry" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':NaN}", "claims are not valid JSON" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':940}", "has expired" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':0}", "has expired" },
    { HEADER, "{" ISS "," SUB "," AUD ",'exp':-1}", "has expired" },
    { HEADER, CLAIMS_WITH(",'nbf':1061"), "not valid yet" },
    { HEADER, CLAIMS_WITH(",'nbf':'0'"), "\"nbf\" is not a number" },
    { HEADER, "{" ISS "," AUD "," EXP "}", "needs a subject" },
    { HEADER, "{" ISS ",'sub':''," AUD "," EXP "}", "needs a subject" },
    { HEADER, "{" ISS ",'sub':7," AUD "," EXP "}", "needs a subject" },
};

START_TEST(each_defect_is_refused_for_its_own_reason)
{
    OWNED_TEXT token = { 0 };
    sign(defects[_i][0], defects[_i][1], &token);
    assert_refused(token.data, defects[_i][2]);
}

static const char *const endings[][2] = {
    { ".", "three parts" }, { ".a.b", "three parts" },        { "==", "base64url" },
    { " ", "base64url" },   { "AAAA", "signature is wrong" },
};

START_TEST(nothing_may_follow_the_signature)
{
    OWNED_TEXT token = { 0 };
    sign(HEADER, CLAIMS, &token);
    text_add(&token, endings[_i][0]);
    assert_refused(token.data, endings[_i][1]);
}

START_TEST(no_changed_or_shortened_token_is_accepted)
{
    OWNED_TEXT token = { 0 };
    sign(HEADER, CLAIMS, &token);
    struct error error;
    while (token.length > 0) {
        OWNED_TEXT changed = { 0 };
        sign(HEADER, CLAIMS, &changed);
        changed.data[token.length - 1] ^= 1;
        ck_assert(!accepts(changed.data, &error));
        text_truncate(&token, token.length - 1);
        ck_assert(!accepts(token.data, &error));
    }
}

START_TEST(a_token_has_a_greatest_size)
{
    OWNED_STRING claims = string_format(CLAIMS_WITH(",'filler':'%*s'"), JWS_MAX_SIZE * 3 / 4, "");
    OWNED_TEXT token = { 0 };
    sign(HEADER, claims, &token);
    assert_refused(token.data, "larger than 24 KiB");
}

START_TEST(a_key_may_lack_its_kid_or_share_it)
{
    add_key(_i ? "good" : NULL);
    OWNED_TEXT token = { 0 };
    sign(_i ? HEADER : "{'alg':'EdDSA','kid':'unlisted'}", CLAIMS, &token);
    struct error error;
    ck_assert_msg(accepts(token.data, &error), "%s", error.text);
}

START_TEST(a_token_without_a_kid_tries_sixteen_keys)
{
    while (keys.count < 16 + (size_t)_i)
        add_key("more");
    OWNED_TEXT token = { 0 };
    sign("{'alg':'EdDSA'}", CLAIMS, &token);
    struct error error;
    ck_assert_int_eq(accepts(token.data, &error), _i == 0);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, make_keys, free_keys);
    tcase_add_loop_test(tests, every_valid_form_is_accepted, 0, COUNT_OF(valid));
    tcase_add_loop_test(tests, each_defect_is_refused_for_its_own_reason, 0, COUNT_OF(defects));
    tcase_add_loop_test(tests, nothing_may_follow_the_signature, 0, COUNT_OF(endings));
    tcase_add_test(tests, no_changed_or_shortened_token_is_accepted);
    tcase_add_test(tests, a_token_has_a_greatest_size);
    tcase_add_loop_test(tests, a_key_may_lack_its_kid_or_share_it, 0, 2);
    tcase_add_loop_test(tests, a_token_without_a_kid_tries_sixteen_keys, 0, 2);
}

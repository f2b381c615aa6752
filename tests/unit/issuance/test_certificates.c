#include <openssl/x509v3.h>

#include "base/pem.h"
#include "keys/certificates.h"
#include "runner.h"

#define NOW INT64_C(1800000000)
#define HOST "reports.finance.svc"

static struct certificate_authority new_authority(void)
{
    EVP_PKEY *key = certificate_key_new();
    return (struct certificate_authority){ certificate_make_root(key), key };
}

static void free_authority(struct certificate_authority ca)
{
    X509_free(ca.certificate);
    EVP_PKEY_free(ca.key);
}

static X509 *new_leaf(struct certificate_authority ca, int64_t now)
{
    EVP_PKEY *key = certificate_key_new();
    OWNED_STRINGS names = { 0 };
    strings_add_split(&names, HOST ",::1", ",");
    X509 *leaf = certificate_make_leaf(ca, key, &names, now);
    EVP_PKEY_free(key);
    return leaf;
}

/* From its text, as a peer would. */
static int verify(X509 *root, const X509 *leaf, const STACK_OF(X509) * links, int purpose, int64_t now)
{
    OWNED_TEXT pem = { 0 };
    OWNED_PEM chain = { 0 };
    struct error error;
    certificate_write_chain(leaf, links, &pem);
    ck_assert(pem_parse(pem.data, &chain, &error));
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    X509_STORE_add_cert(store, root);
    X509_STORE_CTX_init(context, store, sk_X509_value(chain.certificates, 0), chain.certificates);
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_STORE_CTX_set_purpose(context, purpose);
    X509_STORE_CTX_set_time(context, 0, now);
    X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(context), HOST, 0);
    X509_VERIFY_PARAM_set1_ip_asc(X509_STORE_CTX_get0_param(context), "::1");
    int result = X509_verify_cert(context) == 1 ? X509_V_OK : X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(store);
    return result;
}

/* The second is in 2049, so that the leaf's two times are written in different forms. */
static const int64_t times[] = { NOW, INT64_C(2524608000) - 60 };

START_TEST(a_leaf_serves_from_an_hour_ago_for_a_day)
{
    int64_t now = times[_i];
    struct certificate_authority ca = new_authority();
    X509 *leaf = new_leaf(ca, now);
    ck_assert_int_eq(certificate_not_before(leaf), now - 3600);
    ck_assert_int_eq(certificate_not_after(leaf), now + 86400);
    ck_assert_int_eq(certificate_not_after(ca.certificate), INT64_C(253402300799));
    ck_assert_int_eq(verify(ca.certificate, leaf, NULL, X509_PURPOSE_SSL_SERVER, now - 3599), X509_V_OK);
    ck_assert_int_eq(verify(ca.certificate, leaf, NULL, X509_PURPOSE_SSL_SERVER, now + 86401),
                     X509_V_ERR_CERT_HAS_EXPIRED);
    ck_assert_int_eq(verify(ca.certificate, leaf, NULL, X509_PURPOSE_SSL_CLIENT, now),
                     X509_V_ERR_INVALID_PURPOSE);
    X509_free(leaf);
    free_authority(ca);
}
END_TEST

START_TEST(links_lead_from_each_earlier_root_and_never_back)
{
    struct certificate_authority cas[5];
    STACK_OF(X509) *links = sk_X509_new_null();
    for (size_t i = 0; i < COUNT_OF(cas); i++) {
        cas[i] = new_authority();
        if (i > 0)
            sk_X509_unshift(links, certificate_make_link(cas[i - 1], cas[i].certificate));
    }
    X509 *leaf = new_leaf(cas[4], NOW);
    X509 *old_leaf = new_leaf(cas[3], NOW);
    for (size_t i = 0; i < COUNT_OF(cas); i++)
        ck_assert_int_eq(verify(cas[i].certificate, leaf, links, X509_PURPOSE_SSL_SERVER, NOW), X509_V_OK);
    ck_assert_int_ne(verify(cas[3].certificate, leaf, NULL, X509_PURPOSE_SSL_SERVER, NOW), X509_V_OK);
    ck_assert_int_ne(verify(cas[4].certificate, old_leaf, links, X509_PURPOSE_SSL_SERVER, NOW), X509_V_OK);
    ck_assert_str_eq(certificate_key_id(sk_X509_value(links, 0)).text,
                     certificate_key_id(cas[4].certificate).text);
    X509_free(leaf);
    X509_free(old_leaf);
    sk_X509_pop_free(links, X509_free);
    for (size_t i = 0; i < COUNT_OF(cas); i++)
        free_authority(cas[i]);
}
END_TEST

static const struct {
    const char *name;
    bool covers;
} names[] = {
    { HOST, true },
    { "Reports.FINANCE.svc", true },
    { HOST ".", true },
    { "*.Finance.svc", true },
    { "rep*.finance.svc", true },
    { HOST ".cluster.local", false },
    { "reports.finance", false },
    { "x" HOST, false },
    { "*.svc", false },
    { "*.shop.svc", false },
    { "*", false },
};

START_TEST(a_name_is_covered_in_any_case_and_by_a_wildcard)
{
    OWNED_STRINGS list = { 0 };
    strings_add(&list, "127.0.0.1");
    strings_add(&list, names[_i].name);
    ck_assert_int_eq(certificate_names_cover(&list, HOST), names[_i].covers);
}
END_TEST

START_TEST(only_a_whole_request_gives_its_key)
{
    EVP_PKEY *key = certificate_key_new();
    OWNED_TEXT pem = { 0 };
    struct error error;
    certificate_request_write(key, &pem);
    for (size_t length = 0; length <= pem.length; length++) {
        EVP_PKEY *read = certificate_request_read(pem.data, length, &error);
        ck_assert_int_eq(read && EVP_PKEY_eq(read, key) == 1, length >= pem.length - strlen("\n"));
        EVP_PKEY_free(read);
    }
    EVP_PKEY_free(key);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, a_leaf_serves_from_an_hour_ago_for_a_day, 0, COUNT_OF(times));
    tcase_add_test(tests, links_lead_from_each_earlier_root_and_never_back);
    tcase_add_loop_test(tests, a_name_is_covered_in_any_case_and_by_a_wildcard, 0, COUNT_OF(names));
    tcase_add_test(tests, only_a_whole_request_gives_its_key);
}

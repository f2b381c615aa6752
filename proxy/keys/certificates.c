#include "keys/certificates.h"

#include <ctype.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <strings.h>

#define ANY_START "20000101000000Z" /* a CA outlasts a wrong clock at its making */
#define NO_EXPIRY "99991231235959Z" /* RFC 5280 section 4.1.2.5 */
#define ORGANIZATION "token-issuer-proxy"

enum { SERIAL_SIZE = 16 };

/* For OpenSSL's calls that, with our arguments, fail only for lack of memory or randomness. */
static void must(int result)
{
    if (result <= 0)
        abort();
}

static struct certificate_id in_hex(const unsigned char *bytes, size_t count)
{
    struct certificate_id id = { 0 };
    for (size_t i = 0; i < count && 2 * i + 2 < sizeof id.text; i++)
        snprintf(id.text + 2 * i, 3, "%02x", bytes[i]);
    return id;
}

EVP_PKEY *certificate_key_new(void)
{
    return must_have(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
}

static bool has_parameter(const EVP_PKEY *key, const char *name, const char *value)
{
    char found[32];
    return EVP_PKEY_get_utf8_string_param(key, name, found, sizeof found, NULL) && same_string(found, value);
}

/* RFC 5480 section 2.1.1: the curve must be named, and not spelled out. */
bool certificate_key_is_p256(const EVP_PKEY *key)
{
    return EVP_PKEY_is_a(key, "EC") && has_parameter(key, OSSL_PKEY_PARAM_GROUP_NAME, SN_X9_62_prime256v1) &&
           has_parameter(key, OSSL_PKEY_PARAM_EC_ENCODING, OSSL_PKEY_EC_ENCODING_GROUP);
}

static X509 *start_certificate(EVP_PKEY *key)
{
    unsigned char serial[SERIAL_SIZE];
    must(RAND_bytes(serial, sizeof serial));
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and always of one length */
    X509 *certificate = must_have(X509_new());
    must(X509_set_version(certificate, X509_VERSION_3));
    must(ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof serial));
    must(X509_set_pubkey(certificate, key));
    return certificate;
}

static void add_to_subject(X509 *certificate, const char *field, const char *value)
{
    X509_NAME *subject = must_have(X509_NAME_dup(X509_get_subject_name(certificate)));
    must(X509_NAME_add_entry_by_txt(subject, field, MBSTRING_ASC, (const unsigned char *)value, -1, -1, 0));
    must(X509_set_subject_name(certificate, subject));
    X509_NAME_free(subject);
}

/* `value` is in OpenSSL's configuration syntax, so it is never text from outside. */
static void add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = must_have(X509V3_EXT_nconf_nid(NULL, &context, nid, value));
    must(X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

/* The authority is named by its key alone, which its root and its link have in common. */
static X509 *sign(X509 *certificate, struct certificate_authority ca)
{
    must(X509_set_issuer_name(certificate, X509_get_subject_name(ca.certificate)));
    add_extension(certificate, ca.certificate, NID_subject_key_identifier, "hash");
    if (certificate != ca.certificate)
        add_extension(certificate, ca.certificate, NID_authority_key_identifier, "keyid");
    must(X509_sign(certificate, ca.key, EVP_sha256()));
    return certificate;
}

/* There is no limit on the path's length, since each replacement puts one more link below this CA. */
static X509 *start_authority(EVP_PKEY *key)
{
    X509 *certificate = start_certificate(key);
    must(ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), ANY_START));
    must(ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), NO_EXPIRY));
    add_extension(certificate, NULL, NID_basic_constraints, "critical,CA:TRUE");
    add_extension(certificate, NULL, NID_key_usage, "critical,keyCertSign,cRLSign");
    return certificate;
}

X509 *certificate_make_root(EVP_PKEY *key)
{
    X509 *root = start_authority(key);
    OWNED_STRING name = string_join("token-issuer CA ", certificate_serial(root).text);
    add_to_subject(root, "O", ORGANIZATION);
    add_to_subject(root, "CN", name);
    return sign(root, (struct certificate_authority){ root, key });
}

X509 *certificate_make_link(struct certificate_authority old, const X509 *root)
{
    X509 *link = start_authority(X509_get0_pubkey(root));
    must(X509_set_subject_name(link, X509_get_subject_name(root)));
    return sign(link, old);
}

static GENERAL_NAME *alternative_name(const char *name)
{
    GENERAL_NAME *result = must_have(GENERAL_NAME_new());
    ASN1_STRING *value = a2i_IPADDRESS(name);
    int type = value ? GEN_IPADD : GEN_DNS;
    if (!value) {
        value = must_have(ASN1_IA5STRING_new());
        must(ASN1_STRING_set(value, name, -1));
    }
    GENERAL_NAME_set0_value(result, type, value);
    return result;
}

/* It has no common name, which some clients would take for one more host name. */
X509 *certificate_make_leaf(struct certificate_authority ca, EVP_PKEY *key, const struct strings *names,
                            int64_t now)
{
    X509 *leaf = start_certificate(key);
    must_have(ASN1_TIME_set(X509_getm_notBefore(leaf), now - CERTIFICATE_BACKDATE_S));
    must_have(ASN1_TIME_set(X509_getm_notAfter(leaf), now + CERTIFICATE_LIFE_S));
    add_to_subject(leaf, "O", ORGANIZATION);
    add_extension(leaf, NULL, NID_basic_constraints, "critical,CA:FALSE");
    add_extension(leaf, NULL, NID_key_usage, "critical,digitalSignature");
    add_extension(leaf, NULL, NID_ext_key_usage, "serverAuth");
    GENERAL_NAMES *alternatives = must_have(GENERAL_NAMES_new());
    for (size_t i = 0; i < names->count; i++)
        must(sk_GENERAL_NAME_push(alternatives, alternative_name(names->items[i])));
    must(X509_add1_ext_i2d(leaf, NID_subject_alt_name, alternatives, 0, X509V3_ADD_DEFAULT));
    GENERAL_NAMES_free(alternatives);
    return sign(leaf, ca);
}

/* Wider than RFC 9525: a final dot is ignored, and a wildcard stands for the whole first label. */
static bool name_covers(const char *pattern, const char *name)
{
    if (memchr(pattern, '*', strcspn(pattern, "."))) {
        pattern += strcspn(pattern, ".");
        name += strcspn(name, ".");
    }
    size_t length = strlen(name);
    return strncasecmp(pattern, name, length) == 0 &&
           (!pattern[length] || same_string(pattern + length, "."));
}

bool certificate_names_cover(const struct strings *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (name_covers(names->items[i], name))
            return true;
    return false;
}

/* It frees `memory`. */
static void add_written(BIO *memory, struct text *out)
{
    char *bytes = NULL;
    long length = BIO_get_mem_data(memory, &bytes);
    text_add_bytes(out, bytes, (size_t)length);
    BIO_free(memory);
}

void certificate_request_write(EVP_PKEY *key, struct text *out)
{
    X509_REQ *request = must_have(X509_REQ_new());
    BIO *memory = must_have(BIO_new(BIO_s_mem()));
    must(X509_REQ_set_pubkey(request, key));
    must(X509_REQ_sign(request, key, EVP_sha256()));
    must(PEM_write_bio_X509_REQ(memory, request));
    X509_REQ_free(request);
    add_written(memory, out);
}

/* NULL unless the text is one block of that kind, with one request in it and nothing after either. */
static X509_REQ *decode_request(const char *pem, size_t length)
{
    BIO *input = must_have(BIO_new_mem_buf(pem, (int)length));
    char *label = NULL;
    char *headers = NULL;
    unsigned char *der = NULL;
    long size = 0;
    X509_REQ *request = NULL;
    if (PEM_read_bio(input, &label, &headers, &der, &size) && !*headers && BIO_eof(input) &&
        (same_string(label, PEM_STRING_X509_REQ) || same_string(label, PEM_STRING_X509_REQ_OLD))) {
        const unsigned char *end = der;
        request = d2i_X509_REQ(NULL, &end, size);
        if (end != der + size) {
            X509_REQ_free(request);
            request = NULL;
        }
    }
    OPENSSL_free(label);
    OPENSSL_free(headers);
    OPENSSL_free(der);
    BIO_free(input);
    return request;
}

/* The key's type comes before the signature, so that nobody chooses how much work that is. */
static bool check_request(X509_REQ *request, struct error *error)
{
    if (!request)
        return fail(error, "the body is not one PKCS #10 request in PEM; make one with `openssl req -new`");
    EVP_PKEY *key = X509_REQ_get0_pubkey(request);
    if (!key || !certificate_key_is_p256(key))
        return fail(error, "the request's key is not an EC key on the named curve P-256; make one that is");
    EVP_PKEY_CTX *context = must_have(EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL));
    bool signed_by_key = EVP_PKEY_public_check_quick(context) == 1 && X509_REQ_verify(request, key) == 1;
    EVP_PKEY_CTX_free(context);
    return signed_by_key || fail(error, "the request is not signed by its own key; make it again");
}

EVP_PKEY *certificate_request_read(const char *pem, size_t length, struct error *error)
{
    if (length > CERTIFICATE_REQUEST_MAX_SIZE) {
        error_set(error, "the request has more than %d bytes; it needs nothing but its P-256 key",
                  CERTIFICATE_REQUEST_MAX_SIZE);
        return NULL;
    }
    while (length > 0 && isspace((unsigned char)pem[length - 1]))
        length--;
    X509_REQ *request = length > 0 ? decode_request(pem, length) : NULL;
    EVP_PKEY *key = check_request(request, error) ? X509_REQ_get_pubkey(request) : NULL;
    X509_REQ_free(request);
    ERR_clear_error();
    return key;
}

void certificate_write_chain(const X509 *first, const STACK_OF(X509) * links, struct text *out)
{
    BIO *memory = must_have(BIO_new(BIO_s_mem()));
    must(PEM_write_bio_X509(memory, first));
    for (int i = 0; i < sk_X509_num(links); i++)
        must(PEM_write_bio_X509(memory, sk_X509_value(links, i)));
    add_written(memory, out);
}

struct certificate_id certificate_fingerprint(const X509 *certificate)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    must(X509_digest(certificate, EVP_sha256(), digest, &size));
    return in_hex(digest, size);
}

struct certificate_id certificate_key_id(X509 *certificate)
{
    const ASN1_OCTET_STRING *id = X509_get0_subject_key_id(certificate);
    return id ? in_hex(ASN1_STRING_get0_data(id), (size_t)ASN1_STRING_length(id))
              : (struct certificate_id){ 0 };
}

struct certificate_id certificate_serial(const X509 *certificate)
{
    const ASN1_INTEGER *serial = X509_get0_serialNumber(certificate);
    return in_hex(ASN1_STRING_get0_data(serial), (size_t)ASN1_STRING_length(serial));
}

static int64_t unix_seconds(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

int64_t certificate_not_before(const X509 *certificate)
{
    return unix_seconds(X509_get0_notBefore(certificate));
}

int64_t certificate_not_after(const X509 *certificate)
{
    return unix_seconds(X509_get0_notAfter(certificate));
}

#include "base/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/file.h"
#include "base/string_list.h"

void pem_contents_free(struct pem_contents *contents)
{
    for (size_t i = 0; i < contents->key_count; i++)
        EVP_PKEY_free(contents->keys[i]);
    sk_X509_pop_free(contents->certificates, X509_free);
    *contents = (struct pem_contents){ 0 };
}

static bool add_certificate(const unsigned char *der, long length, struct pem_contents *contents,
                            struct error *error)
{
    X509 *certificate = d2i_X509_AUX(NULL, &der, length);
    if (!certificate)
        return fail(error, "a certificate is damaged");
    if (!contents->certificates)
        contents->certificates = must_have(sk_X509_new_null());
    sk_X509_push(contents->certificates, certificate);
    return true;
}

static bool add_key(bool is_private, const unsigned char *der, long length, struct pem_contents *contents,
                    struct error *error)
{
    if (contents->key_count == PEM_MAX_KEYS)
        return fail(error, "more than %d keys; drop the old ones", PEM_MAX_KEYS);
    EVP_PKEY *key = is_private ? d2i_AutoPrivateKey(NULL, &der, length) : d2i_PUBKEY(NULL, &der, length);
    if (!key)
        return fail(error, "key %zu is damaged, or is not in PKCS #8, PKCS #1 or SEC 1 form",
                    contents->key_count + 1);
    contents->is_private[contents->key_count] = is_private;
    contents->keys[contents->key_count++] = key;
    return true;
}

static bool add_next_block(BIO *input, struct pem_contents *contents, struct error *error)
{
    char *label = NULL;
    char *headers = NULL;
    unsigned char *der = NULL;
    long length = 0;
    if (!PEM_read_bio_ex(input, &label, &headers, &der, &length, PEM_FLAG_SECURE))
        return fail(error, "a PEM block is cut short or damaged; its BEGIN and END need lines of their own");
    bool ok = true; /* other blocks, such as EC PARAMETERS, say nothing that we need */
    if (strstr(label, "ENCRYPTED") || strstr(headers, "ENCRYPTED"))
        ok = fail(error, "a key is encrypted; remove its passphrase with `openssl pkey`");
    else if (strstr(label, "PRIVATE KEY") || strstr(label, "PUBLIC KEY"))
        ok = add_key(strstr(label, "PRIVATE KEY") != NULL, der, length, contents, error);
    else if (same_string(label, PEM_STRING_X509) || same_string(label, PEM_STRING_X509_TRUSTED))
        ok = add_certificate(der, length, contents, error);
    OPENSSL_secure_free(label);
    OPENSSL_secure_free(headers);
    OPENSSL_secure_clear_free(der, (size_t)length);
    return ok;
}

static size_t count_occurrences(const char *text, const char *marker)
{
    size_t count = 0;
    for (const char *at = strstr(text, marker); at; at = strstr(at + 1, marker))
        count++;
    return count;
}

bool pem_parse(const char *text, struct pem_contents *contents, struct error *error)
{
    /* A pasted key may be indented, which OpenSSL skips in silence, or have spaces at the ends of lines. */
    OWNED_STRINGS lines = { 0 };
    strings_add_split(&lines, text, "\r\n");
    OWNED_TEXT tidy = { 0 };
    for (size_t i = 0; i < lines.count; i++) {
        OWNED_TEXT line = { 0 };
        text_add(&line, lines.items[i]);
        text_trim(&line);
        text_add(&tidy, line.data);
        text_add(&tidy, starts_with(line.data, "DEK-Info:") ? "\n\n" : line.length ? "\n" : "");
    }

    size_t blocks = count_occurrences(text, "-----BEGIN ");
    if (blocks == 0)
        return fail(error, "no PEM block (-----BEGIN ...) found");
    if (blocks != count_occurrences(text, "-----END "))
        return fail(error, "a PEM block lacks its BEGIN or END line");
    BIO *input = must_have(BIO_new_mem_buf(tidy.data, (int)tidy.length));
    bool ok = true;
    for (size_t i = 0; ok && i < blocks; i++)
        ok = add_next_block(input, contents, error);
    BIO_free(input);
    ERR_clear_error();
    return ok;
}

bool pem_read_file(const char *path, struct pem_contents *contents, struct error *error)
{
    OWNED_TEXT text = { 0 };
    if (!file_read(path, FILE_MAX_SIZE, &text, error))
        return false;
    return pem_parse(text_string(&text), contents, error) || fail(error, "%s: %s", path, error->text);
}

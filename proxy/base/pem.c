#include "base/pem.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/file.h"

void pem_contents_free(struct pem_contents *contents)
{
    for (size_t i = 0; i < contents->key_count; i++)
        EVP_PKEY_free(contents->keys[i]);
    sk_X509_pop_free(contents->certificates, X509_free);
    *contents = (struct pem_contents){ 0 };
}

static bool add_certificate(const unsigned char *der, long length, void *arg, struct error *error)
{
    struct pem_contents *contents = arg;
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

static bool add_next_block(BIO *input, struct pem_contents *contents, pem_take_certificate *take, void *arg,
                           struct error *error)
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
        ok = take(der, length, arg, error);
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

/* A pasted key may be indented, which OpenSSL skips in silence, or have spaces at the ends of lines. */
static void tidy_lines(const char *line, struct text *out)
{
    text_grow(out, strlen(line) + sizeof "\n");
    while (*(line += strspn(line, " \t\r\n\v\f"))) {
        size_t length = strcspn(line, "\r\n");
        while (isspace((unsigned char)line[length - 1]))
            length--;
        text_add_bytes(out, line, length);
        text_add(out, starts_with(line, "DEK-Info:") ? "\n\n" : "\n");
        line += length;
    }
}

static bool read_blocks(const char *text, struct pem_contents *contents, pem_take_certificate *take,
                        void *arg, struct error *error)
{
    size_t blocks = count_occurrences(text, "-----BEGIN ");
    if (blocks == 0)
        return fail(error, "no PEM block (-----BEGIN ...) found");
    if (blocks != count_occurrences(text, "-----END "))
        return fail(error, "a PEM block lacks its BEGIN or END line");
    OWNED_TEXT tidy = { 0 };
    tidy_lines(text, &tidy);
    BIO *input = must_have(BIO_new_mem_buf(tidy.data, (int)tidy.length));
    bool ok = true;
    for (size_t i = 0; ok && i < blocks; i++)
        ok = add_next_block(input, contents, take, arg, error);
    BIO_free(input);
    ERR_clear_error();
    return ok;
}

bool pem_parse(const char *text, struct pem_contents *contents, struct error *error)
{
    return read_blocks(text, contents, add_certificate, contents, error);
}

bool pem_each_certificate(const char *text, pem_take_certificate *take, void *arg, struct error *error)
{
    OWNED_PEM keys = { 0 };
    return read_blocks(text, &keys, take, arg, error);
}

bool pem_read_file(const char *path, struct pem_contents *contents, struct error *error)
{
    OWNED_TEXT text = { 0 };
    if (!file_read(path, FILE_MAX_SIZE, &text, error))
        return false;
    return pem_parse(text_string(&text), contents, error) || fail(error, "%s: %s", path, error->text);
}

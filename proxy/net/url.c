#include "net/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <strings.h>

#include "base/string_list.h"

static char *get_part(CURLU *parsed, CURLUPart part)
{
    char *value = NULL;
    curl_url_get(parsed, part, &value, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = string_copy(value ? value : "");
    curl_free(value);
    return copy;
}

bool host_address(const char *host, struct in6_addr *out)
{
    size_t length = strlen(host);
    OWNED_STRING text = host[0] == '[' && host[length - 1] == ']'
                            ? string_format("%.*s", (int)length - 2, host + 1)
                            : string_join(strchr(host, ':') ? "" : "::ffff:", host);
    return strpbrk(host, ".:") && inet_pton(AF_INET6, text, out) == 1;
}

static bool is_loopback_host(const char *host)
{
    struct in6_addr address;
    if (!host_address(host, &address))
        return strcasecmp(host, "localhost") == 0;
    return IN6_IS_ADDR_V4MAPPED(&address) ? address.s6_addr[12] == IN_LOOPBACKNET
                                          : IN6_IS_ADDR_LOOPBACK(&address);
}

static char *without_secrets(const char *text)
{
    static const CURLUPart hidden[] = { CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                        CURLUPART_FRAGMENT };
    CURLU *parsed = must_have(curl_url());
    curl_url_set(parsed, CURLUPART_URL, text, 0);
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        curl_url_set(parsed, hidden[i], NULL, 0);
    char *shown = get_part(parsed, CURLUPART_URL);
    curl_url_cleanup(parsed);
    return shown;
}

bool url_parse(const char *text, struct url *out, struct error *error)
{
    if (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
        return fail(error, "the URL must start with http:// or https://");
    CURLU *parsed = must_have(curl_url());
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, text, 0);
    if (code != CURLUE_OK) {
        curl_url_cleanup(parsed);
        return fail(error, "the URL is malformed: %s", curl_url_strerror(code));
    }
    *out = (struct url){ .text = string_copy(text),
                         .shown = without_secrets(text),
                         .host = get_part(parsed, CURLUPART_HOST),
                         .port = get_part(parsed, CURLUPART_PORT),
                         .https = text[4] != ':' };
    curl_url_cleanup(parsed);
    out->loopback = is_loopback_host(out->host);
    return true;
}

bool url_parse_foreign(const char *text, struct url *out, struct error *error)
{
    enum { MAX_LENGTH = 4096 };
    return strlen(text) <= MAX_LENGTH ? url_parse(text, out, error)
                                      : fail(error, "the URL is longer than %d bytes", MAX_LENGTH);
}

bool host_needs_lookup(const char *host)
{
    const char *dot = strrchr(host, '.');
    /* libcurl alone knows the punycode of a name that is not ASCII. */
    return is_visible_word(host) && host[0] != '[' && inet_pton(AF_INET, host, &(struct in_addr){ 0 }) != 1 &&
           strcasecmp(dot ? dot + 1 : host, "localhost") != 0;
}

void url_free(struct url *url)
{
    memory_free(url->text);
    memory_free(url->shown);
    memory_free(url->host);
    memory_free(url->port);
    *url = (struct url){ 0 };
}

char *url_with_host(const struct url *url, const char *host)
{
    CURLU *parsed = must_have(curl_url());
    bool ok = curl_url_set(parsed, CURLUPART_URL, url->text, 0) == CURLUE_OK &&
              curl_url_set(parsed, CURLUPART_HOST, host, 0) == CURLUE_OK;
    char *text = ok ? get_part(parsed, CURLUPART_URL) : string_copy(""); /* which no fetch accepts */
    curl_url_cleanup(parsed);
    return text;
}

const char *url_path_as_written(const char *text)
{
    const char *authority = strstr(text, "://") + strlen("://");
    return authority + strcspn(authority, "/");
}

char *url_path(const char *text)
{
    char *path = string_copy(url_path_as_written(text));
    for (size_t length = strlen(path); length > 0 && path[length - 1] == '/';)
        path[--length] = '\0';
    return path;
}

const char *url_path_skip(const char *target, const char *path)
{
    for (; target && *path; path++) {
        char escape[sizeof "%FF"] = "";
        if (*target == '%' && !isascii(*path))
            (void)snprintf(escape, sizeof escape, "%%%02X", (unsigned char)*path);
        if (*escape && strncasecmp(target, escape, strlen(escape)) == 0)
            target += strlen(escape);
        else
            target = *target == *path ? target + 1 : NULL;
    }
    return target;
}

char *url_join(const char *base, const char *path)
{
    size_t length = strlen(base);
    while (length > 0 && base[length - 1] == '/')
        length--;
    char *joined = memory_new(length + strlen(path) + 2, 1);
    char *end = mempcpy(joined, base, length);
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        if (end > joined)
            *end++ = '/';
        while (*path && *path != '/')
            *end++ = *path++;
    }
    return joined;
}

bool is_plain_path(const char *path)
{
    for (const char *at = path; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("/-_.@:+=~", *at))
            return false;
    OWNED_STRINGS segments = { 0 };
    strings_add_split(&segments, path, "/");
    return segments.count > 0 && !strings_contain(&segments, ".") && !strings_contain(&segments, "..");
}

bool is_plain_name(const char *name)
{
    return !strchr(name, '/') && is_plain_path(name);
}

bool url_is_bare(const char *text)
{
    const char *authority = strstr(text, "://");
    authority = authority ? authority + strlen("://") : text;
    return !strpbrk(text, "?#") && authority[strcspn(authority, "@/")] != '@';
}

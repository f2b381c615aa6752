#include "inject/inject.h"

#include "base/json.h"
#include "base/json_text.h"
#include "base/json_write.h"
#include "policy/services.h"

#define MOVED_PATH "/app-probes/"
#define FROM_THE_TEMPLATE "make the pod from its template, not from a copy of a running one"

enum {
    MAX_CONTAINERS = 256,
    MAX_PORT_NAME = 15, /* RFC 6335 section 5.1 */
    MAX_MOVED_PROBES = 32,
    MAX_PROBE_BYTES = 32 * 1024, /* in all; escaped, it must fit one environment variable */
    MAX_COMPARED_VALUES = 1000,
};

struct injection {
    struct sidecar sidecar;
    const char *spec;
    size_t earlier_place; /* of sidecar.earlier among the init containers */
    size_t containers;
    struct text earlier_probes; /* as {"list": [...]}, or empty */
    struct text probes;
    size_t probe_count;
    struct text *patch;
    struct error *error;
};

struct container {
    const char *json;
    const char *name;
    const char *pointer; /* RFC 6901 */
};

/* The patch */

/* `value` is JSON, or NULL. */
static void operate(struct injection *injection, const char *operation, const char *pointer, const char *rest,
                    const char *value)
{
    text_add_format(injection->patch, "%s{\"op\":\"%s\",\"path\":\"%s%s\"%s%s}",
                    injection->patch->length ? "," : "[", operation, pointer, rest,
                    value ? ",\"value\":" : "", value ? value : "");
}

/* To the list at `pointer`. Nothing can be added to one that is absent, so that is made first. */
static void add_element(struct injection *injection, const char *pointer, bool *exists, const char *place,
                        const char *value)
{
    if (!*exists)
        operate(injection, "add", pointer, "", "[]");
    *exists = true;
    operate(injection, "add", pointer, place, value);
}

static bool is_same(const char *value, const struct text *wanted)
{
    static const struct json_rules rules = { .max_values = MAX_COMPARED_VALUES };
    OWNED_TEXT text = { 0 };
    json_text_write(value, &text);
    struct error error;
    OWNED_JSON has = json_parse_object(&text, &rules, &error);
    OWNED_JSON wants = json_parse_object(wanted, &rules, &error);
    return has && json_object_equal(has, wants);
}

/* Probes */

/* The port that a probe or hook reaches in the pod, or -1. A name is one of its own container's. */
static int port_of(const struct container *container, const char *action)
{
    const char *host = json_text_member(action, "host");
    const char *port = json_text_member(action, "port");
    if (host && !json_text_equals(host, ""))
        return -1;
    OWNED_STRING name = json_text_string(port);
    if (!name)
        return json_text_natural(port);
    if (strlen(name) > MAX_PORT_NAME)
        return -1;
    JSON_TEXT_ELEMENTS(each, json_text_member(container->json, "ports"))
        if (json_text_equals(json_text_member(each, "name"), name))
            return json_text_natural(json_text_member(each, "containerPort"));
    return -1;
}

static bool is_guarded(const struct injection *injection, int port)
{
    return injection->sidecar.annotations->guard && port == injection->sidecar.annotations->guard_port;
}

/* The entry of the earlier sidecar's setting that a moved probe leads to, or NULL. */
static const char *earlier_probe(const struct injection *injection, const char *http)
{
    size_t place = 0;
    JSON_TEXT_ELEMENTS(entry, json_text_member(injection->earlier_probes.data, "list")) {
        OWNED_STRING path = string_format(MOVED_PATH "%zu", place);
        if (json_text_equals(json_text_member(http, "path"), path))
            return entry;
        if (++place == MAX_MOVED_PROBES)
            break;
    }
    return NULL;
}

static void copy_member(const char *object, const char *name, struct text *out)
{
    const char *value = json_text_member(object, name);
    if (!value)
        return;
    json_write_name(out, name);
    json_text_write(value, out);
}

static bool list_probe(struct injection *injection, const char *http, const char *probe)
{
    struct text *out = &injection->probes;
    text_add_format(out, "%s{\"%s\":{\"port\":%d", injection->probe_count++ ? "," : "[",
                    http ? "httpGet" : "tcpSocket", injection->sidecar.annotations->guard_port);
    copy_member(http, "path", out);
    copy_member(http, "scheme", out);
    copy_member(http, "httpHeaders", out);
    text_add(out, "}");
    copy_member(probe, "timeoutSeconds", out);
    text_add(out, "}");
    return (injection->probe_count <= MAX_MOVED_PROBES && out->length <= MAX_PROBE_BYTES) ||
           fail(injection->error, "the guarded port has too many probes; keep to %d, and 32 KiB in all",
                MAX_MOVED_PROBES);
}

/* The kubelet probes the pod's address, where it would meet the guard instead of the application. */
static bool move_probe(struct injection *injection, const struct container *container, const char *kind)
{
    const char *probe = json_text_member(container->json, kind);
    if (is_guarded(injection, port_of(container, json_text_member(probe, "grpc"))))
        return fail(
            injection->error,
            "the %s of container %.63s uses gRPC on the guarded port, which carries only HTTP/1.1; use "
            "another port, or an httpGet, tcpSocket or exec probe",
            kind, container->name);
    const char *http = json_text_member(probe, "httpGet");
    const char *action = http ? http : json_text_member(probe, "tcpSocket");
    const char *original = http;
    int port = port_of(container, action);
    if (port == SIDECAR_PORT) {
        const char *entry = earlier_probe(injection, http);
        original = json_text_member(entry, "httpGet");
        if (!is_guarded(injection,
                        port_of(container, original ? original : json_text_member(entry, "tcpSocket"))))
            return fail(
                injection->error,
                "the %s of container %.63s leads to the sidecar's port %d, and not on to a guarded one; "
                "give it the application's port, or " FROM_THE_TEMPLATE,
                kind, container->name, SIDECAR_PORT);
    } else if (!is_guarded(injection, port)) {
        return true;
    }
    OWNED_TEXT moved = { 0 };
    text_add_format(&moved, "{\"path\":\"" MOVED_PATH "%zu\",\"port\":%d,\"scheme\":\"HTTP\"}",
                    injection->probe_count, SIDECAR_PORT);
    if (!list_probe(injection, original, probe))
        return false;
    OWNED_STRING pointer = string_format("%s/%s", container->pointer, kind);
    if (!http)
        operate(injection, "remove", pointer, "/tcpSocket", NULL);
    if (!http || !is_same(http, &moved))
        operate(injection, "add", pointer, "/httpGet", moved.data);
    return true;
}

static bool finish_probes(struct injection *injection)
{
    if (injection->probe_count == 0)
        return true;
    text_add(&injection->probes, "]");
    injection->sidecar.app_probes = injection->probes.data;
    variable_check *check = injection->sidecar.injector->check_setting;
    return !check || check(SIDECAR_PROBES_SETTING, injection->probes.data, injection->error) ||
           fail(injection->error, "the sidecar cannot repeat the guarded port's probe %s",
                injection->error->text);
}

static bool check_hook(const struct injection *injection, const struct container *container, const char *kind)
{
    const char *hook = json_text_member(json_text_member(container->json, "lifecycle"), kind);
    return (!is_guarded(injection, port_of(container, json_text_member(hook, "httpGet"))) &&
            !is_guarded(injection, port_of(container, json_text_member(hook, "tcpSocket")))) ||
           fail(injection->error,
                "the %s hook of container %.63s calls the guarded port, and has no token; use another port, "
                "or an exec or sleep hook",
                kind, container->name);
}

/* The pod's own containers */

static bool is_sidecars_port(const struct annotations *annotations, int port)
{
    for (size_t i = 0; i < annotations->call_count; i++)
        if (port > 0 && port == annotations->calls[i].port)
            return true;
    return port == SIDECAR_PORT;
}

static bool check_ports(const struct injection *injection, const struct container *container)
{
    JSON_TEXT_ELEMENTS(each, json_text_member(container->json, "ports")) {
        const char *protocol = json_text_member(each, "protocol");
        int port = json_text_natural(json_text_member(each, "containerPort"));
        if ((!protocol || json_text_equals(protocol, "TCP")) &&
            is_sidecars_port(injection->sidecar.annotations, port))
            return fail(injection->error,
                        "port %d is in use twice, by container %.63s and by the sidecar; %s", port,
                        container->name,
                        port == SIDECAR_PORT ? "give the container another"
                                             : "choose another local port in " ANNOTATION_PREFIX "calls");
    }
    return true;
}

/* Whether it is at or below the volume's path, which may be written with more slashes or with none in front.
 */
static bool is_within(const char *mount_path, const struct volume *volume)
{
    OWNED_STRING path = json_text_string(mount_path);
    const char *at = path ? path : "";
    for (const char *wanted = volume->path; *wanted;) {
        at += strspn(at, "/");
        size_t length = strcspn(++wanted, "/");
        if (strcspn(at, "/") != length || strncmp(at, wanted, length) != 0)
            return false;
        at += length;
        wanted += length;
    }
    return true;
}

static bool mount(struct injection *injection, const struct container *container)
{
    const char *mounts = json_text_member(container->json, "volumeMounts");
    bool has_list = json_text_is(mounts, '[');
    OWNED_STRING pointer = string_join(container->pointer, "/volumeMounts");
    for (enum sidecar_volume id = 0; id < VOLUME_COUNT; id++) {
        const struct volume *volume = &sidecar_volumes[id];
        bool is_shared = id != VOLUME_IDENTITY && sidecar_has_volume(&injection->sidecar, id);
        bool is_mounted = false;
        OWNED_TEXT wanted = { 0 };
        sidecar_write_mount(id, true, &wanted); /* or any user could replace a token */
        JSON_TEXT_ELEMENTS(each, mounts) {
            if (!json_text_equals(json_text_member(each, "name"), volume->name) &&
                !(is_shared && is_within(json_text_member(each, "mountPath"), volume)))
                continue;
            if (!is_shared || is_mounted || !injection->sidecar.earlier || !is_same(each, &wanted))
                return fail(
                    injection->error,
                    "container %.63s has a mount named %s or at %s, which are the injector's; remove it, "
                    "or " FROM_THE_TEMPLATE,
                    container->name, volume->name, volume->path);
            is_mounted = true;
        }
        if (is_shared && !is_mounted)
            add_element(injection, pointer, &has_list, "/-", wanted.data);
    }
    return true;
}

static bool adapt_containers(struct injection *injection, const char *list)
{
    size_t place = 0;
    JSON_TEXT_ELEMENTS(json, json_text_member(injection->spec, list)) {
        OWNED_STRING pointer = string_format("/spec/%s/%zu", list, place++);
        OWNED_STRING name = json_text_string(json_text_member(json, "name"));
        const struct container container = { json, name ? name : "", pointer };
        if (json == injection->sidecar.earlier)
            continue;
        if (!json_text_is(json, '{') || ++injection->containers > MAX_CONTAINERS)
            return fail(injection->error, "give the pod at most %d containers, each an object",
                        MAX_CONTAINERS);
        if (same_string(name, SIDECAR_NAME))
            return fail(injection->error, "the pod has a container of its own named " SIDECAR_NAME
                                          ", which is the sidecar's name; rename it");
        if (!check_ports(injection, &container) || !check_hook(injection, &container, "postStart") ||
            !check_hook(injection, &container, "preStop") ||
            !move_probe(injection, &container, "startupProbe") ||
            !move_probe(injection, &container, "readinessProbe") ||
            !move_probe(injection, &container, "livenessProbe") || !mount(injection, &container))
            return false;
    }
    return true;
}

/* What is ours. An earlier sidecar may be stale or forged, so it is compared and replaced, never believed. */

static void find_earlier_sidecar(struct injection *injection)
{
    JSON_TEXT_ELEMENTS(each, json_text_member(injection->spec, "initContainers")) {
        if (json_text_equals(json_text_member(each, "name"), SIDECAR_NAME)) {
            injection->sidecar.earlier = each;
            break;
        }
        injection->earlier_place++;
    }
    struct text *probes = &injection->earlier_probes;
    text_add(probes, "{\"list\":");
    sidecar_read_setting(injection->sidecar.earlier, SIDECAR_PROBES_SETTING, probes);
    text_add(probes, "}");
    struct error error;
    if (probes->length > 2 * (size_t)MAX_PROBE_BYTES ||
        !json_scan(&(struct json_scan){ .max_values = MAX_PROBE_BYTES }, probes, &error))
        text_free(probes);
}

static bool add_volumes(struct injection *injection)
{
    const char *volumes = json_text_member(injection->spec, "volumes");
    bool has_list = json_text_is(volumes, '[');
    for (enum sidecar_volume id = 0; id < VOLUME_COUNT; id++) {
        bool is_needed = sidecar_has_volume(&injection->sidecar, id), is_there = false;
        OWNED_TEXT wanted = { 0 };
        sidecar_write_volume(id, &wanted);
        size_t place = 0;
        JSON_TEXT_ELEMENTS(each, volumes) {
            place++;
            if (!json_text_equals(json_text_member(each, "name"), sidecar_volumes[id].name))
                continue;
            if (!is_needed || is_there || !injection->sidecar.earlier)
                return fail(injection->error,
                            "the pod has a volume named %s, which is the injector's; rename it, "
                            "or " FROM_THE_TEMPLATE,
                            sidecar_volumes[id].name);
            is_there = true;
            OWNED_STRING pointer = string_format("/spec/volumes/%zu", place - 1);
            if (!is_same(each, &wanted))
                operate(injection, "replace", pointer, "", wanted.data);
        }
        if (is_needed && !is_there)
            add_element(injection, "/spec/volumes", &has_list, "/-", wanted.data);
    }
    return true;
}

/* It comes last in the patch, since it shifts the init containers. */
static void add_sidecar(struct injection *injection)
{
    const char *earlier = injection->sidecar.earlier;
    OWNED_TEXT wanted = { 0 };
    sidecar_write(&injection->sidecar, &wanted);
    if (earlier && injection->earlier_place == 0 && is_same(earlier, &wanted))
        return;
    OWNED_STRING pointer = string_format("/spec/initContainers/%zu", injection->earlier_place);
    if (earlier)
        operate(injection, "remove", pointer, "", NULL);
    bool has_list = json_text_is(json_text_member(injection->spec, "initContainers"), '[');
    add_element(injection, "/spec/initContainers", &has_list, "/0", wanted.data);
}

static void add_ca(struct injection *injection, const char *annotations)
{
    OWNED_STRING earlier = json_text_string(json_text_member(annotations, ANNOTATION_PREFIX "ca"));
    OWNED_TEXT value = { 0 };
    json_write_string(&value, injection->sidecar.injector->ca);
    if (!same_string(earlier, injection->sidecar.injector->ca))
        operate(injection, "add", "/metadata/annotations/token-issuer.internal~1ca", "", value.data);
}

static bool check_pod(const struct injection *injection)
{
    const char *spec = injection->spec;
    const char *namespace = injection->sidecar.namespace;
    const struct annotations *annotations = injection->sidecar.annotations;
    if (!json_text_is(spec, '{') || !*namespace || namespace[dns_label_length(namespace)])
        return fail(injection->error, "give the pod a spec and a namespace");
    if (json_text_is(json_text_member(spec, "hostNetwork"), 't'))
        return fail(injection->error,
                    "with hostNetwork the whole node shares the pod's loopback, and could pass "
                    "its guard or spend its tokens; remove hostNetwork, or our annotations");
    if (json_text_equals(json_text_member(json_text_member(spec, "os"), "name"), "windows") ||
        json_text_equals(json_text_member(json_text_member(spec, "nodeSelector"), "kubernetes.io/os"),
                         "windows"))
        return fail(injection->error,
                    "the sidecar does not run on Windows; use Linux, or remove our annotations");
    bool is_taken = annotations->guard_port == SIDECAR_PORT;
    for (size_t i = 0; i < annotations->call_count; i++)
        is_taken = is_taken || annotations->calls[i].port == SIDECAR_PORT;
    return !is_taken ||
           fail(injection->error,
                "port %d is in use twice, since the sidecar has its probes there; choose another",
                SIDECAR_PORT);
}

bool inject_pod(const struct injector *injector, const char *namespace, const char *pod, struct text *patch,
                struct error *refusal)
{
    const char *written = json_text_member(json_text_member(pod, "metadata"), "annotations");
    OWNED_ANNOTATIONS annotations = { 0 };
    if (!annotations_read(written, injector->check_setting, &annotations, refusal))
        return false;
    if (!annotations.guard && !annotations.call_count && !annotations.token)
        return annotations.count == 0 || (annotations.declines && !annotations.has_ca) ||
               fail(refusal, "the pod's annotations ask for no sidecar; add " ANNOTATION_PREFIX
                             "guard, calls or token, or remove the others and any copied sidecar");

    const char *spec = json_text_member(pod, "spec");
    const char *user = json_text_member(json_text_member(spec, "securityContext"), "runAsUser");
    struct injection injection = {
        .sidecar = { injector, namespace, &annotations, .pod_runs_as_root = json_text_natural(user) == 0 },
        .spec = spec,
        .patch = patch,
        .error = refusal,
    };
    if (annotations.has_ca)
        find_earlier_sidecar(&injection);
    bool accepted = check_pod(&injection) && adapt_containers(&injection, "initContainers") &&
                    adapt_containers(&injection, "containers") && finish_probes(&injection) &&
                    add_volumes(&injection);
    if (accepted) {
        add_ca(&injection, written);
        add_sidecar(&injection);
    }
    if (accepted && patch->length > 0)
        text_add(patch, "]");
    text_free(&injection.earlier_probes);
    text_free(&injection.probes);
    return accepted;
}

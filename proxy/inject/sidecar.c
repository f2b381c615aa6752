#include "inject/sidecar.h"

#include "base/json.h"
#include "base/json_text.h"
#include "base/json_write.h"
#include "policy/services.h"

#define IDENTITY_DIRECTORY "/run/token-issuer-identity"
#define CA_DIRECTORY "/run/token-issuer-ca"
#define FILES_DIRECTORY "/run/token-issuer"
#define PROGRAM "/usr/bin/token-issuer-proxy"
#define USUAL_RESOURCES \
    "{\"requests\":{\"cpu\":\"10m\",\"memory\":\"16Mi\"},\"limits\":{\"memory\":\"64Mi\"}}"

enum { IMAGE_USER = 1000, MAX_RESOURCES = 1024 };

const struct volume sidecar_volumes[VOLUME_COUNT] = {
    /* Our tokens end with this one, so it lasts long enough not to cut them short. */
    [VOLUME_IDENTITY] = { "token-issuer-identity", IDENTITY_DIRECTORY,
                          "\"projected\":{\"defaultMode\":420,\"sources\":[{\"serviceAccountToken\":{"
                          "\"path\":\"token\",\"audience\":\"token-issuer\",\"expirationSeconds\":21600}}]"
                          "}" },
    [VOLUME_CA] = { "token-issuer-ca", CA_DIRECTORY,
                    "\"downwardAPI\":{\"defaultMode\":420,\"items\":[{\"path\":\"ca.crt\",\"fieldRef\":{"
                    "\"apiVersion\":\"v1\",\"fieldPath\":\"metadata.annotations['" ANNOTATION_PREFIX
                    "ca']\"}}]}" },
    [VOLUME_FILES] = { "token-issuer", FILES_DIRECTORY,
                       "\"emptyDir\":{\"medium\":\"Memory\",\"sizeLimit\":\"4Mi\"}" },
};

bool sidecar_has_volume(const struct sidecar *sidecar, enum sidecar_volume volume)
{
    return volume != VOLUME_FILES || annotations_ask_for_files(sidecar->annotations);
}

void sidecar_write_volume(enum sidecar_volume volume, struct text *out)
{
    text_add_format(out, "{\"name\":\"%s\",%s}", sidecar_volumes[volume].name,
                    sidecar_volumes[volume].source);
}

void sidecar_write_mount(enum sidecar_volume volume, bool read_only, struct text *out)
{
    text_add_format(out, "{\"name\":\"%s\",\"mountPath\":\"%s\"%s}", sidecar_volumes[volume].name,
                    sidecar_volumes[volume].path, read_only ? ",\"readOnly\":true" : "");
}

/* Settings */

/* The kubelet expands $(NAME) in a value, and reads $$ as $. */
static void write_setting(struct text *out, const char *name, const char *value)
{
    OWNED_TEXT escaped = { 0 };
    for (const char *at = value; *at; at++)
        text_add_bytes(&escaped, *at == '$' ? "$$" : at, *at == '$' ? 2 : 1);
    json_write_element(out);
    text_add(out, "{");
    json_write_member(out, "name", name);
    if (*value)
        json_write_member(out, "value", escaped.data);
    text_add(out, "}");
}

void sidecar_read_setting(const char *container, const char *name, struct text *out)
{
    JSON_TEXT_ELEMENTS(variable, json_text_member(container, "env")) {
        if (!json_text_equals(json_text_member(variable, "name"), name))
            continue;
        OWNED_STRING value = json_text_string(json_text_member(variable, "value"));
        for (const char *at = value; at && *at; at += starts_with(at, "$$") ? 2 : 1)
            text_add_bytes(out, at, 1);
        return;
    }
}

static void write_guard(const struct sidecar *sidecar, struct text *out)
{
    int port = sidecar->annotations->guard_port;
    OWNED_STRING service = string_format("%s/%s", sidecar->namespace, sidecar->annotations->guard);
    OWNED_STRING upstream = string_format("http://localhost:%d", port);
    write_setting(out, "GUARD_SERVICE", service);
    write_setting(out, "GUARD_UPSTREAM", upstream);
    write_setting(out, "GUARD_LINK_LOCAL", "true");
    text_add_format(out,
                    ",{\"name\":\"POD_IPS\",\"valueFrom\":{\"fieldRef\":{\"apiVersion\":\"v1\",\"fieldPath\":"
                    "\"status.podIPs\"}}},{\"name\":\"GUARD_ADDR\",\"value\":\"[$(POD_IPS)]:%d\"}",
                    port);
}

/* The application may run as any user. Only the pod's containers can reach the files. */
static void write_file(struct text *out, const char *service, const char *name, const char *format)
{
    json_write_element(out);
    text_add(out, "{\"path\":\"" FILES_DIRECTORY "/");
    int slash = service ? (int)strcspn(service, "/") : 0;
    if (service)
        text_add_format(out, "%.*s.%s.", slash, service, service + slash + 1);
    text_add_format(out, "%s\",\"format\":\"%s\",\"mode\":\"0644\"", name, format);
    if (service)
        text_add_format(out, ",\"audiences\":[\"" SERVICE_SCHEME "%s\"]", service);
    text_add(out, "}");
}

static void write_files(struct text *out, const char *service)
{
    write_file(out, service, "token", "raw");
    write_file(out, service, "header", "header");
}

static void write_forward(struct text *out, const struct service_call *call)
{
    OWNED_STRING host = service_host(call->service);
    json_write_element(out);
    text_add_format(out, "{\"listen\":\"127.0.0.1:%d\",\"url\":\"https://%s:%d\",\"service\":\"%s\"}",
                    call->port, host, call->service_port, call->service);
}

static void write_calls(const struct annotations *annotations, struct text *out)
{
    OWNED_TEXT files = { 0 };
    OWNED_TEXT forwards = { 0 };
    text_add(&files, "[");
    text_add(&forwards, "[");
    if (annotations->token)
        write_files(&files, NULL);
    for (size_t i = 0; i < annotations->call_count; i++) {
        if (annotations->calls[i].port)
            write_forward(&forwards, &annotations->calls[i]);
        else
            write_files(&files, annotations->calls[i].service);
    }
    text_add(&files, "]");
    text_add(&forwards, "]");
    if (!same_string(files.data, "[]"))
        write_setting(out, "TOKEN_FILES", files.data);
    if (!same_string(forwards.data, "[]"))
        write_setting(out, "FORWARDS", forwards.data);
}

static void write_settings(const struct sidecar *sidecar, struct text *out)
{
    const struct annotations *annotations = sidecar->annotations;
    OWNED_STRING probe_address = string_format(":%d", SIDECAR_PORT);
    text_add(out, ",\"env\":[");
    write_setting(out, "LISTEN_ADDR", "none");
    write_setting(out, "PROBE_ADDR", probe_address);
    write_setting(out, "ISSUER_URL", sidecar->injector->issuer_url);
    write_setting(out, "OAUTH_IDENTITY_FILE", IDENTITY_DIRECTORY "/token");
    write_setting(out, "OAUTH_CA_FILE", CA_DIRECTORY "/ca.crt");
    if (annotations->guard)
        write_guard(sidecar, out);
    if (sidecar->app_probes)
        write_setting(out, SIDECAR_PROBES_SETTING, sidecar->app_probes);
    write_calls(annotations, out);
    for (size_t i = 0; i < annotations->setting_names.count; i++)
        write_setting(out, annotations->setting_names.items[i], annotations->setting_values.items[i]);
    text_add(out, "]");
}

/* The container */

static void write_probe(struct text *out, const char *name, const char *path, int period, int failures)
{
    text_add_format(
        out,
        ",\"%s\":{\"httpGet\":{\"path\":\"%s\",\"port\":%d,\"scheme\":\"HTTP\"},\"timeoutSeconds\":3,"
        "\"periodSeconds\":%d,\"successThreshold\":1,\"failureThreshold\":%d}",
        name, path, SIDECAR_PORT, period, failures);
}

static void write_lifecycle(const struct sidecar *sidecar, struct text *out)
{
    /* The pod's other containers start once this passes. It never gives up, so no outage restarts us. */
    write_probe(out, "startupProbe", "/readyz?exclude=guard,certificate,signer", 1, INT32_MAX);
    write_probe(out, "livenessProbe", "/livez", 10, 3);
    if (!sidecar->annotations->guard)
        return;
    write_probe(out, "readinessProbe", "/readyz?exclude=files,signer", 2, 3);
    /* SIGTERM comes only once the application has ended, which is too late to send callers elsewhere. */
    text_add(out,
             ",\"lifecycle\":{\"preStop\":{\"exec\":{\"command\":[\"" PROGRAM "\",\"probe\",\"/drain\"]}}}");
}

/* The API server's own plugins fill in a sidecar before we are asked again, and refuse the pod if that is
 * undone. So three things are kept from an earlier one, none of which changes what it does: the resources
 * that we leave open (LimitRange), a user other than root (OpenShift), and pulling always (AlwaysPullImages).
 */

static void add_earlier_resources(const char *earlier, const char *kind, json_object *resources)
{
    const char *amounts = json_text_member(json_text_member(earlier, "resources"), kind);
    if (!amounts || json_text_end(amounts) - amounts > MAX_RESOURCES)
        return;
    JSON_TEXT_MEMBERS(key, amounts) {
        OWNED_STRING name = json_text_copy(key);
        OWNED_STRING amount = json_text_string(json_text_next(key));
        if (!amount || json_has(json_member(resources, kind), name))
            continue;
        if (!json_has(resources, kind))
            json_object_object_add(resources, kind, must_have(json_object_new_object()));
        json_object_object_add(json_member(resources, kind), name, must_have(json_object_new_string(amount)));
    }
}

static void write_resources(const struct sidecar *sidecar, struct text *out)
{
    OWNED_TEXT asked = { 0 };
    text_add(&asked, sidecar->annotations->resources ? sidecar->annotations->resources : USUAL_RESOURCES);
    struct error error;
    OWNED_JSON resources = must_have(json_parse_object(&asked, NULL, &error));
    add_earlier_resources(sidecar->earlier, "requests", resources);
    add_earlier_resources(sidecar->earlier, "limits", resources);
    text_add_format(out, ",\"resources\":%s", json_as_text(resources));
}

/* A user is named only where it must be, since some platforms assign one and refuse any other. */
static void write_security(const struct sidecar *sidecar, struct text *out)
{
    text_add(out, ",\"securityContext\":{\"runAsNonRoot\":true,\"readOnlyRootFilesystem\":true,"
                  "\"allowPrivilegeEscalation\":false,\"capabilities\":{\"drop\":[\"ALL\"]},"
                  "\"seccompProfile\":{\"type\":\"RuntimeDefault\"}");
    int user = json_text_natural(
        json_text_member(json_text_member(sidecar->earlier, "securityContext"), "runAsUser"));
    if (user > 0 || sidecar->pod_runs_as_root)
        json_write_integer_member(out, "runAsUser", user > 0 ? user : IMAGE_USER);
    text_add(out, "}");
}

static const char *name_and_version(const char *image)
{
    const char *slash = strrchr(image, '/');
    return slash ? slash + 1 : image;
}

/* Another webhook may have sent our image to a mirror, or pinned its digest, and the node may pull no other.
 * Keeping that gives nobody a new power: Kubernetes lets a pod's images be changed after admission. */
static void write_image(const struct sidecar *sidecar, struct text *out)
{
    OWNED_STRING earlier = json_text_string(json_text_member(sidecar->earlier, "image"));
    const char *ours = name_and_version(sidecar->injector->image);
    const char *theirs = name_and_version(earlier ? earlier : "");
    bool is_ours =
        earlier && starts_with(theirs, ours) && (!theirs[strlen(ours)] || theirs[strlen(ours)] == '@');
    json_write_member(out, "image", is_ours ? earlier : sidecar->injector->image);
}

void sidecar_write(const struct sidecar *sidecar, struct text *out)
{
    bool pulls_always = json_text_equals(json_text_member(sidecar->earlier, "imagePullPolicy"), "Always");
    text_add(out, "{\"name\":\"" SIDECAR_NAME "\",\"restartPolicy\":\"Always\"");
    write_image(sidecar, out);
    json_write_member(out, "imagePullPolicy", pulls_always ? "Always" : "IfNotPresent");
    json_write_member(out, "terminationMessagePath", "/dev/termination-log");
    json_write_member(out, "terminationMessagePolicy", "FallbackToLogsOnError");
    text_add_format(out, ",\"ports\":[{\"name\":\"token-probes\",\"containerPort\":%d,\"protocol\":\"TCP\"}]",
                    SIDECAR_PORT);
    write_settings(sidecar, out);
    write_lifecycle(sidecar, out);
    write_resources(sidecar, out);
    write_security(sidecar, out);
    text_add(out, ",\"volumeMounts\":[");
    for (enum sidecar_volume volume = 0; volume < VOLUME_COUNT; volume++) {
        if (!sidecar_has_volume(sidecar, volume))
            continue;
        json_write_element(out);
        sidecar_write_mount(volume, volume != VOLUME_FILES, out);
    }
    text_add(out, "]}");
}

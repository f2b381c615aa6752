/* The container and the volumes that a pod is given, as JSON. They spell out the API server's defaults, so
 * that they come back unchanged when a pod is sent again. */
#pragma once

#include "inject/annotations.h"

#define SIDECAR_NAME "token-issuer"
#define SIDECAR_PROBES_SETTING "APP_PROBES"

enum { SIDECAR_PORT = 15181 };

/* What goes into pods. */
struct injector {
    const char *image;
    const char *issuer_url;
    const char *ca;                /* as PEM */
    variable_check *check_setting; /* may be NULL */
};

enum sidecar_volume { VOLUME_IDENTITY, VOLUME_CA, VOLUME_FILES, VOLUME_COUNT };

extern const struct volume {
    const char *name;
    const char *path;
    const char *source; /* its other members */
} sidecar_volumes[VOLUME_COUNT];

struct sidecar {
    const struct injector *injector;
    const char *namespace;
    const struct annotations *annotations;
    const char *app_probes; /* the setting, or NULL */
    bool pod_runs_as_root;
    const char *earlier; /* the sidecar that the pod came with, as JSON text, or NULL */
};

bool sidecar_has_volume(const struct sidecar *sidecar, enum sidecar_volume volume);
void sidecar_write(const struct sidecar *sidecar, struct text *out);
void sidecar_write_volume(enum sidecar_volume volume, struct text *out);
void sidecar_write_mount(enum sidecar_volume volume, bool read_only, struct text *out);

/* Adds the value that `container` would see, without the escapes that sidecar_write() gives it. */
void sidecar_read_setting(const char *container, const char *name, struct text *out);

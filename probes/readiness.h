/* The text of /readyz, in the form that the Kubernetes API server uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

struct readiness_check {
    const char *name;
    const char *cause; /* why it fails, on one line; NULL when it passes */
    bool excluded;
};

bool readiness_passes(const struct readiness_check *checks, size_t count);

/* "OK", or "not ready: metadata, signer". */
void readiness_write_summary(FILE *out, const struct readiness_check *checks, size_t count);

/* A line for each check, then the verdict. */
void readiness_write_verbose(FILE *out, const struct readiness_check *checks, size_t count);

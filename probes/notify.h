/* systemd's readiness protocol, sd_notify(3). */
#pragma once

#include <stdbool.h>

/* Sends `message` ("READY=1", "STATUS=...") to $NOTIFY_SOCKET without blocking. Without that variable there
 * is nobody to tell, which counts as success. On failure errno says why. */
bool notify_service_manager(const char *message);

/* The handlers of the two listeners. `api` is a struct api. */
#pragma once

#include "http_server/request.h"

void routes_handle_main(struct request *request, void *api);
void routes_handle_probes(struct request *request, void *api);

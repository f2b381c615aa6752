/* libcurl's multi interface on a libevent loop. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>

struct curl_loop;

/* Called from the loop, with the handle's CURLOPT_PRIVATE, when a transfer has ended. */
typedef void curl_loop_done(void *transfer, CURLcode code);

struct curl_loop *curl_loop_new(struct event_base *base, long max_connections, curl_loop_done *done);
void curl_loop_free(struct curl_loop *loop); /* after its handles were removed */
void curl_loop_add(struct curl_loop *loop, CURL *handle);
void curl_loop_remove(struct curl_loop *loop, CURL *handle);

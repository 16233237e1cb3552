/* Sends HTTP responses with the headers that all of them share. Event loop thread only. */
#ifndef ASSAY_HTTP_HTTP_RESPONSE_H
#define ASSAY_HTTP_HTTP_RESPONSE_H

#include <event2/http.h>

#define TEXT_TYPE "text/plain; charset=utf-8"

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_TOO_MANY_REQUESTS = 429 };

void http_add_header(struct evhttp_request *request, const char *name, const char *value);

/* Both end the request. The first sends the request's output buffer as the body. */
void http_send_response(struct evhttp_request *request, int status_code, const char *content_type);
void http_send_text(struct evhttp_request *request, int status_code, const char *text);

/* Sends the file `name` of server/http/assets, or returns false if there is none. */
bool http_send_asset(struct evhttp_request *request, int status_code, const char *name);

/* Starts a 200 response of unknown length. Continue with evhttp_send_reply_chunk and evhttp_send_reply_end. */
void http_start_stream(struct evhttp_request *request, const char *content_type);

#endif

#include "http/http_response.h"

#include <event2/buffer.h>
#include <event2/http_struct.h>
#include <string.h>

#include "base/embedded.h"
#include "base/memory.h"

void http_add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static void add_common_headers(struct evhttp_request *request, const char *content_type)
{
	http_add_header(request, "Content-Type", content_type);
	http_add_header(request, "Cache-Control", "no-store");
	http_add_header(request, "X-Content-Type-Options", "nosniff");
	http_add_header(request, "Referrer-Policy", "no-referrer");
	http_add_header(request, "Content-Security-Policy",
			"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
}

void http_send_response(struct evhttp_request *request, int status_code, const char *content_type)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);

	add_common_headers(request, content_type);
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evbuffer_drain(body, evbuffer_get_length(body));
	evhttp_send_reply(request, status_code, status_code == HTTP_TOO_MANY_REQUESTS ? "Too Many Requests" : nullptr,
			  nullptr);
}

void http_send_text(struct evhttp_request *request, int status_code, const char *text)
{
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
	http_send_response(request, status_code, TEXT_TYPE);
}

bool http_send_asset(struct evhttp_request *request, int status_code, const char *name)
{
	static const char *const content_types[][2] = {
		{".html", "text/html; charset=utf-8"},
		{".css", "text/css; charset=utf-8"},
		{".js", "text/javascript; charset=utf-8"},
		{".svg", "image/svg+xml"},
	};
	char *path = format_string("server/http/assets/%s", name);
	const struct embedded_file *file = embedded_find(path);

	free(path);
	for (size_t i = 0; file && i < COUNT_OF(content_types); i++) {
		if (strstr(file->name, content_types[i][0])) {
			evbuffer_add_reference(evhttp_request_get_output_buffer(request), file->text, file->size,
					       nullptr, nullptr);
			http_send_response(request, status_code, content_types[i][1]);
			return true;
		}
	}
	return false;
}

void http_start_stream(struct evhttp_request *request, const char *content_type)
{
	if (request->minor == 0) /* HTTP/1.0 has no chunks, so only closing the connection can end the body */
		while (evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection") == 0) {
		}
	add_common_headers(request, content_type);
	evhttp_send_reply_start(request, HTTP_OK, nullptr);
}

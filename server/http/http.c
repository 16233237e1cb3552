#include "http/http.h"

#include <errno.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/api_server.h"
#include "http/http_auth.h"
#include "http/http_listener.h"
#include "http/http_response.h"
#include "http/metrics.h"
#include "pool/pool_health.h"

struct http {
	const struct pool *pool;
	bool is_public; /* the members' listener */
	struct evhttp *server;
	struct http_listener *listener;
	struct http_auth *auth;
	struct api_server *api;
	struct loop_monitor loop_monitor;
};

static void serve_health(struct http *http, struct evhttp_request *request)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	struct pool_health health;

	pool_get_health(http->pool, &health, nullptr);
	const struct health_finding *worst = pool_health_get_worst(&health);

	if (worst->severity == SEVERITY_ERROR) {
		http_send_text(request, HTTP_SERVUNAVAIL, health_finding_get_message(worst));
		return;
	}
	evbuffer_add_printf(body, "ok\n");
	for (const struct health_finding *finding = health.findings; finding < health.findings + TOPIC_COUNT; finding++)
		if (finding->severity == SEVERITY_WARNING)
			evbuffer_add_printf(body, "warning: %s%s%s\n", finding->summary,
					    *finding->detail.text ? ": " : "", finding->detail.text);
	http_send_response(request, HTTP_OK, TEXT_TYPE);
}

static void serve_metrics(struct http *http, struct evhttp_request *request)
{
	metrics_write(evhttp_request_get_output_buffer(request), http->pool, &http->loop_monitor);
	http_send_response(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
}

/* Returns the decoded path without its leading slashes, which a reverse proxy may have doubled. The caller frees it. */
static char *decode_path(struct evhttp_request *request)
{
	const char *target = evhttp_request_get_uri(request);

	if (*target != '/') /* otherwise the URI parser would take //metrics for a host name */
		target = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	target += strspn(target, "/");
	char *encoded = check_allocation(strndup(target, strcspn(target, "?#")));
	char *path = check_allocation(evhttp_uridecode(encoded, false, nullptr));

	free(encoded);
	return path;
}

static void route_operator_request(struct http *http, struct evhttp_request *request, const char *path)
{
	if (strcmp(path, "metrics") == 0)
		serve_metrics(http, request);
	else if (strcmp(path, "healthz") == 0)
		serve_health(http, request);
	else if (strcmp(path, "member.html") == 0 || !http_send_asset(request, HTTP_OK, *path ? path : "index.html"))
		http_send_text(request, HTTP_NOTFOUND, "not found");
}

/* A page refers to its files by relative URLs, so that it works under any prefix. /ADDRESS/ would break them. */
static void route_member_request(struct http *http, struct evhttp_request *request, const char *path)
{
	const char *slash = strchr(path, '/');

	if (slash && !slash[1]) {
		char *address = check_allocation(evhttp_uriencode(path, slash - path, false));
		char *location = format_string("../%s", address);

		http_add_header(request, "Location", location);
		http_send_text(request, HTTP_MOVEPERM, location);
		free(location);
		free(address);
	} else if (slash) {
		http_send_text(request, HTTP_NOTFOUND, "not found");
	} else if (strstr(path, ".html") || !http_send_asset(request, HTTP_OK, path)) {
		api_server_handle_member_page(http->api, request, path);
	}
}

static void route_request(struct http *http, struct evhttp_request *request)
{
	static const char api_prefix[] = "api/v1/";
	char *path = decode_path(request);

	if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
		http_add_header(request, "Allow", "GET, HEAD");
		http_send_text(request, HTTP_BADMETHOD, "method not allowed; use GET or HEAD");
	} else if (strncmp(path, api_prefix, strlen(api_prefix)) == 0) {
		api_server_handle_request(http->api, request, path + strlen(api_prefix));
	} else if (http->is_public) {
		route_member_request(http, request, path);
	} else {
		route_operator_request(http, request, path);
	}
	free(path);
}

static void handle_request(struct evhttp_request *request, void *context)
{
	struct http *http = context;
	const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
	const struct sockaddr *source = evhttp_connection_get_addr(evhttp_request_get_connection(request));

	switch (http_auth_check_request(http->auth, source, headers)) {
	case HTTP_AUTH_ALLOWED:
		route_request(http, request);
		break;
	case HTTP_AUTH_UNKNOWN_HOST:
		http_send_text(request, HTTP_FORBIDDEN, "this host name is not in the setting http.hosts");
		break;
	case HTTP_AUTH_BAD_PASSWORD:
		http_add_header(request, "WWW-Authenticate", "Basic realm=\"Assay\", charset=\"UTF-8\"");
		http_send_text(request, HTTP_UNAUTHORIZED, "give the password in http.password, with any user name");
		break;
	case HTTP_AUTH_RATE_LIMITED:
		http_add_header(request, "Retry-After", "6");
		http_send_text(request, HTTP_TOO_MANY_REQUESTS,
			       http->is_public ? "too many requests" : "too many wrong passwords; wait a minute");
		break;
	}
}

static struct http *create_server(struct event_base *base, const struct endpoint *endpoint, bool is_public,
				  const struct http_settings *settings, const struct pool *pool, struct error *error)
{
	struct http *http = allocate_array(1, sizeof *http);

	http->is_public = is_public;
	if (!is_public)
		loop_monitor_start(&http->loop_monitor, base);
	http->server = check_allocation(evhttp_new(base));
	http->listener = http_listener_create(base, http->server, endpoint);
	if (!http->listener) {
		error_set(error, "cannot listen on %s for the %s: %s; change %s.listen", endpoint->text,
			  is_public ? "members' pages" : "dashboard", strerror(errno), is_public ? "members" : "http");
		http_free(http);
		return nullptr;
	}
	http->pool = pool;
	http->auth = http_auth_create(settings, is_public);
	http->api = api_server_create(base, pool, is_public);
	evhttp_set_gencb(http->server, handle_request, http);
	log_info("%s at http://%s/", is_public ? "members' pages" : "dashboard",
		 http_listener_get_address(http->listener));
	return http;
}

struct http *http_create(struct event_base *base, const struct http_settings *settings, const struct pool *pool,
			 struct error *error)
{
	return create_server(base, &settings->listen, false, settings, pool, error);
}

struct http *http_create_for_members(struct event_base *base, const struct endpoint *endpoint,
				     const struct http_settings *settings, const struct pool *pool, struct error *error)
{
	return create_server(base, endpoint, true, settings, pool, error);
}

void http_free(struct http *http)
{
	if (!http)
		return;
	api_server_free(http->api);
	evhttp_free(http->server);
	http_listener_free(http->listener);
	http_auth_free(http->auth);
	if (!http->is_public)
		loop_monitor_stop(&http->loop_monitor);
	free(http);
}

void http_reload(struct http *http, const struct http_settings *settings)
{
	if (!http)
		return;
	http_auth_free(http->auth);
	http->auth = http_auth_create(settings, http->is_public);
}

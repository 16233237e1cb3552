#include "cli/check_host.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/control.h"
#include "http/http.h"
#include "net/certificates.h"
#include "net/listener.h"
#include "pool/stratum_server.h"
#include "sv2/authority_file.h"

static constexpr double REPLY_TIMEOUT_SECONDS = 10;
static constexpr uint8_t ZMTP_SIGNATURE = 0xff; /* the first byte that every ZMQ peer sends */

/* The data directory */

static bool is_same_file(const char *path_a, const char *path_b)
{
	struct stat a, b;

	return stat(path_a, &a) == 0 && stat(path_b, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool is_locked(const char *directory)
{
	int fd = data_directory_lock(directory);

	if (fd >= 0)
		close(fd);
	return fd < 0 && errno == EWOULDBLOCK;
}

void check_data_directory(struct check_report *report, struct running_pool *running, const struct settings *settings,
			  const char *path)
{
	const char *directory = settings->data_dir;
	struct error error;
	json_t *reply = control_call(directory, "status", REPLY_TIMEOUT_SECONDS, &error);
	const char *running_path = json_string_value(json_object_get(reply, "settings"));

	*running = (struct running_pool){.has_unknown_ports = !running_path && is_locked(directory)};
	for (size_t i = 0; i < COUNT_OF(running->ports); i++)
		running->ports[i] = (uint16_t)json_integer_value(json_array_get(json_object_get(reply, "ports"), i));
	if (running->has_unknown_ports)
		check_report_add(report, CHECK_WARNING, "data_dir",
				 "%s is in use by an Assay that does not answer this user, so its permissions and the "
				 "ports were not checked",
				 directory);
	else if (running_path && !is_same_file(running_path, path))
		check_report_add(report, CHECK_FAILED, "data_dir",
				 "%s is in use by another Assay, with the settings %s; stop that process, or use a "
				 "different data_dir",
				 directory, running_path);
	else if (!data_directory_check_access(directory, &error))
		check_report_add(report, CHECK_FAILED, "data_dir", "%s", error.text);
	else
		check_report_add(report, CHECK_OK, "data_dir", "%s is writable, and %s", directory,
				 running_path                           ? "this pool is running on it"
				 : data_directory_has_ledger(directory) ? "has a ledger"
									: "has no ledger yet");
	json_decref(reply);
}

/* Listeners */

void check_certificates(struct check_report *report, struct settings *settings)
{
	struct error error;

	if (!certificates_load(settings, &error))
		check_report_add(report, CHECK_FAILED, "tls", "%s", error.text);
	for (size_t i = 0; i < settings->listener_count; i++) {
		const struct listener_settings *listener = &settings->listeners[i];

		if (!listener->tls_context)
			continue;
		if (certificate_check_dates(listener, &error))
			check_report_add(report, CHECK_OK, "tls", "%s matches its key and is within its dates",
					 listener->tls_certificate);
		else
			check_report_add(report, CHECK_WARNING, "tls", "%s", error.text);
	}
	certificates_free(settings);
}

/* Returns `endpoint`, with port 0 if the running pool has its port, so that binding it still tests the IP address. Each
 * port of that pool can stand for one endpoint, so two endpoints on it still conflict. */
static struct endpoint take_test_endpoint(struct running_pool *running, struct endpoint endpoint)
{
	uint16_t port = network_get_port(&endpoint.address);

	for (size_t i = 0; port && i < COUNT_OF(running->ports); i++) {
		if (running->ports[i] == port) {
			running->ports[i] = 0;
			network_set_port(&endpoint.address, 0);
			break;
		}
	}
	return endpoint;
}

static void check_http_port(struct check_report *report, struct running_pool *running,
			    const struct http_settings *settings, struct event_base *base, const struct pool *pool)
{
	struct http_settings test_settings = *settings;
	struct error error;

	test_settings.listen = take_test_endpoint(running, settings->listen);
	struct http *http = http_create(base, &test_settings, pool, &error);

	if (http)
		check_report_add(report, CHECK_OK, "port", "the dashboard can listen on %s", settings->listen.text);
	else
		check_report_add(report, settings->is_default ? CHECK_WARNING : CHECK_FAILED, "port", "%s", error.text);
	http_free(http);
}

/* The caller frees the result, which holds the port meanwhile, so that the dashboard cannot have the same one. */
static struct http *check_member_port(struct check_report *report, struct running_pool *running,
				      const struct settings *settings, struct event_base *base, const struct pool *pool)
{
	if (!settings->members.listen.text)
		return nullptr;
	struct endpoint endpoint = take_test_endpoint(running, settings->members.listen);
	struct error error;
	struct http *http = http_create_for_members(base, &endpoint, &settings->http, pool, &error);

	if (http)
		check_report_add(report, CHECK_OK, "port", "the members' pages can listen on %s",
				 settings->members.listen.text);
	else
		check_report_add(report, CHECK_FAILED, "port", "%s", error.text);
	return http;
}

/* Returns the public key, or an empty string. Only a V2 listener needs one. */
static struct base58_text check_authority_key(struct check_report *report, const struct settings *settings)
{
	struct base58_text text = {};
	struct secret_key key;
	struct error error;
	enum authority_file_result result = authority_file_read(&key, settings->data_dir, &error);
	bool is_needed = false;

	for (size_t i = 0; i < settings->listener_count; i++)
		is_needed |= settings->listeners[i].protocol == PROTOCOL_V2;
	if (result == AUTHORITY_FILE_READ)
		text = authority_format_public_key(&key);
	OPENSSL_cleanse(&key, sizeof key);
	json_object_set_new(report->root, "authority_key", *text.text ? json_string(text.text) : json_null());
	if (result == AUTHORITY_FILE_FAILED)
		check_report_add(report, is_needed ? CHECK_FAILED : CHECK_WARNING, "key", "%s", error.text);
	else if (is_needed && result == AUTHORITY_FILE_ABSENT)
		check_report_add(report, CHECK_OK, "key",
				 "the pool will generate its Stratum V2 authority key when it starts, and log the URL");
	else if (is_needed)
		check_report_add(report, CHECK_OK, "key", "the Stratum V2 authority key is %s", text.text);
	return text;
}

static void report_miner_urls(struct check_report *report, const struct settings *settings)
{
	struct base58_text key = check_authority_key(report, settings);

	for (size_t i = 0; i < settings->listener_count; i++) {
		const struct listener_settings *listener = &settings->listeners[i];
		uint16_t port = network_get_port(&listener->listen.address);

		if (port && (*key.text || listener->protocol != PROTOCOL_V2))
			check_report_add(report, CHECK_OK, "url", "miners connect to %s",
					 format_miner_url(listener, port, key.text).text);
	}
}

void check_ports(struct check_report *report, struct running_pool running, const struct settings *settings,
		 struct event_base *base, const struct pool *pool)
{
	struct settings test_settings = *settings;
	struct listeners listeners = {};
	struct error error;

	if (running.has_unknown_ports)
		return;
	report_miner_urls(report, settings);
	for (size_t i = 0; i < settings->listener_count; i++)
		test_settings.listeners[i] = (struct listener_settings){
			.listen = take_test_endpoint(&running, settings->listeners[i].listen)};
	if (!listeners_open(&listeners, &test_settings, &error))
		check_report_add(report, CHECK_FAILED, "port", "%s", error.text);
	else
		for (size_t i = 0; i < settings->listener_count; i++)
			check_report_add(report, CHECK_OK, "port", "stratum can listen on %s",
					 settings->listeners[i].listen.text);
	struct http *member_http = check_member_port(report, &running, settings, base, pool);

	if (settings->http.enabled)
		check_http_port(report, &running, &settings->http, base, pool);
	http_free(member_http);
	listeners_close(&listeners);
}

/* ZMQ. libzmq retries a failed connection forever and reports nothing, so this uses a plain socket. */

/* Returns why no ZMQ peer is at `address`, or null. */
static const char *probe_zmq_socket(const struct sockaddr *address, socklen_t size)
{
	struct timeval timeout = seconds_to_timeval(REPLY_TIMEOUT_SECONDS / 2);
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const char *reason = nullptr;
	uint8_t first_byte = 0;

	if (fd < 0)
		return strerror(errno);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	if (connect(fd, address, size) != 0)
		reason = strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
	else if (recv(fd, &first_byte, 1, 0) != 1 || first_byte != ZMTP_SIGNATURE)
		reason = "another protocol is on that port";
	close(fd);
	return reason;
}

static const char *probe_zmq_path(const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = strnlen(path, sizeof address.sun_path - 1);

	memcpy(address.sun_path, path, length);
	if (*path == '@') /* the abstract namespace */
		address.sun_path[0] = '\0';
	return probe_zmq_socket((const struct sockaddr *)&address,
				(socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
}

/* As the subscriber does, this uses IPv6 only for an address in brackets. */
static const char *probe_zmq_host(const char *authority)
{
	const char *colon = strrchr(authority, ':');
	bool is_ipv6 = authority[0] == '[';
	char *host = check_allocation(strndup(authority + is_ipv6, strcspn(authority + is_ipv6, is_ipv6 ? "]" : ":")));
	struct addrinfo hints = {.ai_family = is_ipv6 ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM}, *found;
	int status = getaddrinfo(host, colon + 1, &hints, &found);

	free(host);
	if (status != 0)
		return gai_strerror(status);
	const char *reason = probe_zmq_socket(found->ai_addr, found->ai_addrlen);

	freeaddrinfo(found);
	return reason;
}

static void check_zmq_publisher(struct check_report *report, const char *address)
{
	if (!address)
		return;
	const char *location = address + strlen("tcp://");
	const char *reason = strncmp(address, "ipc", 3) == 0 ? probe_zmq_path(location) : probe_zmq_host(location);

	if (reason)
		check_report_add(report, CHECK_WARNING, "zmq",
				 "no ZMQ publisher at %s (%s), so only RPC detects new blocks; set \"zmq\" to the "
				 "node's -zmqpubhashblock",
				 address, reason);
	else
		check_report_add(report, CHECK_OK, "zmq", "a ZMQ peer answers at %s", address);
}

void check_zmq_publishers(struct check_report *report, const struct settings *settings)
{
	for (size_t i = 0; i < settings->node_count; i++)
		check_zmq_publisher(report, settings->nodes[i].zmq);
	for (size_t i = 0; i < settings->auxiliary_count; i++)
		check_zmq_publisher(report, settings->auxiliary[i].node.zmq);
}

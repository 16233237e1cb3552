#include "net/transport.h"

#include <errno.h>
#include <glob.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "config/settings.h"

static enum transport_status convert_socket_error(int error_number, struct error *error)
{
	if (error_number == 0 || error_number == ECONNRESET || error_number == EPIPE)
		return TRANSPORT_CLOSED;
	error_set(error, "%s", strerror(error_number));
	return TRANSPORT_FAILED;
}

void transport_remove_prefix(struct bytes *buffer, size_t size)
{
	if (size == buffer->size)
		bytes_clear(buffer);
	else if (size)
		memmove(buffer->data, buffer->data + size, buffer->size -= size);
}

/* Plain TCP */

static ssize_t convert_plain_result(ssize_t result, enum transport_status retry_status, struct error *error)
{
	if (result >= 0)
		return result ? result : TRANSPORT_CLOSED;
	return errno == EAGAIN || errno == EINTR ? retry_status : convert_socket_error(errno, error);
}

static enum transport_status connect_plain(struct transport *, int fd, struct error *error)
{
	int error_number = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error_number, &(socklen_t){sizeof error_number});
	return error_number ? convert_socket_error(error_number, error) : TRANSPORT_CONNECTED;
}

static ssize_t read_plain(struct transport *, int fd, void *buffer, struct error *error)
{
	return convert_plain_result(recv(fd, buffer, TRANSPORT_RECORD_BYTES_MAX, 0), TRANSPORT_NEEDS_READABLE, error);
}

static ssize_t write_plain(struct transport *, int fd, const void *data, size_t size, struct error *error)
{
	return convert_plain_result(send(fd, data, size, MSG_NOSIGNAL), TRANSPORT_NEEDS_WRITABLE, error);
}

static bool is_plain_handshaking(const struct transport *)
{
	return false;
}

static void close_plain(struct transport *)
{
}

struct transport *transport_get_plain(void)
{
	static struct transport plain = {connect_plain, read_plain, write_plain, is_plain_handshaking, close_plain};

	return &plain;
}

/* TLS */

struct tls_transport {
	struct transport transport;
	SSL *ssl;
};

/* SSL_get_error and errno describe an operation only if both were clear before it. */
static SSL *begin_tls_operation(struct transport *transport)
{
	ERR_clear_error();
	errno = 0;
	return CONTAINER_OF(transport, struct tls_transport, transport)->ssl;
}

static int convert_tls_result(const SSL *ssl, int result, struct error *error)
{
	if (result > 0)
		return result;
	int error_number = errno, cause = SSL_get_error(ssl, result);

	if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
		return cause == SSL_ERROR_WANT_READ ? TRANSPORT_NEEDS_READABLE : TRANSPORT_NEEDS_WRITABLE;
	const char *reason = tls_get_verify_error(ssl);

	if (!reason && error_number != ECONNRESET && error_number != EPIPE)
		reason = ERR_reason_error_string(ERR_peek_error());
	if (!reason)
		return convert_socket_error(error_number, error);
	error_set(error, "%s: %s", SSL_is_server(ssl) ? "this port needs TLS, which failed" : "TLS failed", reason);
	return TRANSPORT_FAILED;
}

/* Compares the server's certificate with the pinned one, or adds its fingerprint to a verification error. */
static enum transport_status check_fingerprint(const SSL *ssl, enum transport_status status, struct error *error)
{
	const struct fingerprint *pinned = SSL_get_app_data(ssl);
	const X509 *certificate = sk_X509_value(SSL_get_peer_cert_chain(ssl), 0);
	uint8_t actual[sizeof pinned->sha256] = {};
	char actual_text[3 * sizeof actual];

	if (pinned ? status != TRANSPORT_CONNECTED : !certificate || !tls_get_verify_error(ssl))
		return status;
	if (certificate && X509_digest(certificate, EVP_sha256(), actual, nullptr) && pinned &&
	    memcmp(actual, pinned->sha256, sizeof actual) == 0)
		return TRANSPORT_CONNECTED;
	OPENSSL_buf2hexstr_ex(actual_text, sizeof actual_text, nullptr, actual, sizeof actual, ':');
	error_set(error,
		  "%s; the certificate's SHA-256 fingerprint is %s; if the pool's operator confirms it, pin it with "
		  "\"fingerprint\" in this item of \"upstream\", or with `assay mine --fingerprint`",
		  pinned ? "TLS failed: the certificate is not the pinned one" : error->text, actual_text);
	return TRANSPORT_FAILED;
}

static enum transport_status connect_tls(struct transport *transport, int, struct error *error)
{
	SSL *ssl = begin_tls_operation(transport);
	int result = convert_tls_result(ssl, SSL_do_handshake(ssl), error);
	enum transport_status status = check_fingerprint(ssl, result > 0 ? TRANSPORT_CONNECTED : result, error);

	if (status == TRANSPORT_CONNECTED)
		SSL_set_verify_result(ssl, X509_V_OK); /* or a later error would be blamed on a pinned certificate */
	return status;
}

void transport_pin_certificate(struct transport *transport, const struct fingerprint *fingerprint)
{
	SSL *ssl = begin_tls_operation(transport);

	SSL_set_app_data(ssl, (void *)fingerprint);
	SSL_set_verify(ssl, SSL_VERIFY_NONE, nullptr);
}

static ssize_t read_tls(struct transport *transport, int, void *buffer, struct error *error)
{
	SSL *ssl = begin_tls_operation(transport);

	return convert_tls_result(ssl, SSL_read(ssl, buffer, TRANSPORT_RECORD_BYTES_MAX), error);
}

static ssize_t write_tls(struct transport *transport, int, const void *data, size_t size, struct error *error)
{
	SSL *ssl = begin_tls_operation(transport);

	return convert_tls_result(ssl, SSL_write(ssl, data, (int)size), error);
}

static bool is_tls_handshaking(const struct transport *transport)
{
	return !SSL_is_init_finished(CONTAINER_OF(transport, const struct tls_transport, transport)->ssl);
}

static void close_tls(struct transport *transport)
{
	SSL *ssl = begin_tls_operation(transport);

	if (SSL_is_init_finished(ssl))
		SSL_shutdown(ssl);
	SSL_free(ssl);
	ERR_clear_error();
	free(CONTAINER_OF(transport, struct tls_transport, transport));
}

struct transport *transport_create_tls(SSL *ssl, int fd)
{
	struct tls_transport *tls = allocate_array(1, sizeof *tls);

	*tls = (struct tls_transport){{connect_tls, read_tls, write_tls, is_tls_handshaking, close_tls}, ssl};
	SSL_set_fd(ssl, fd);
	SSL_set_mode(ssl,
		     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
	SSL_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	return &tls->transport;
}

static SSL_CTX *create_tls_context(const SSL_METHOD *method)
{
	SSL_CTX *context = check_allocation(SSL_CTX_new(method));

	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	return context;
}

SSL_CTX *tls_load_server_context(const char *certificate_path, const char *key_path, struct error *error)
{
	ERR_clear_error();
	SSL_CTX *context = create_tls_context(TLS_server_method());

	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or OpenSSL would prompt at the terminal */
	bool has_certificate = SSL_CTX_use_certificate_chain_file(context, certificate_path);

	if (has_certificate && SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) &&
	    SSL_CTX_check_private_key(context))
		return context;
	unsigned long code = ERR_get_error();

	error_set(error, "cannot use the TLS %s %s: %s; it must be a readable PEM file, the key with no passphrase",
		  has_certificate ? "key" : "certificate", has_certificate ? key_path : certificate_path,
		  ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code));
	ERR_clear_error();
	SSL_CTX_free(context);
	return nullptr;
}

SSL *tls_create_server(SSL_CTX *context)
{
	SSL *ssl = check_allocation(SSL_new(context));

	SSL_set_accept_state(ssl);
	return ssl;
}

static SSL_CTX *client_context;

static const char *get_environment_or(const char *name, const char *default_value)
{
	const char *value = getenv(name);

	return value ? value : default_value;
}

/* Loads what SSL_CTX_set_default_verify_paths would, which however searches its directories during each handshake. */
static void create_client_context(void)
{
	char *directories =
		format_string("%s", get_environment_or(X509_get_default_cert_dir_env(), X509_get_default_cert_dir()));

	client_context = create_tls_context(TLS_client_method());
	SSL_CTX_set_verify(client_context, SSL_VERIFY_PEER, nullptr);
	SSL_CTX_load_verify_file(client_context,
				 get_environment_or(X509_get_default_cert_file_env(), X509_get_default_cert_file()));
	for (char *remaining = directories, *directory; (directory = strsep(&remaining, ":"));) {
		char *pattern = format_string("%s/????????.[0-9]", directory);
		glob_t paths = {};

		glob(pattern, GLOB_NOSORT, nullptr, &paths);
		for (size_t i = 0; i < paths.gl_pathc; i++)
			SSL_CTX_load_verify_file(client_context, paths.gl_pathv[i]);
		globfree(&paths);
		free(pattern);
	}
	free(directories);
	ERR_clear_error();
}

static SSL_CTX *get_client_context(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_client_context);
	return client_context;
}

void tls_load_authorities(const struct settings *settings)
{
	bool uses_tls = false;

	for (size_t i = 0; i < settings->node_count; i++)
		uses_tls |= settings->nodes[i].url.tls;
	for (size_t i = 0; i < settings->auxiliary_count; i++)
		uses_tls |= settings->auxiliary[i].node.url.tls;
	for (size_t i = 0; i < settings->upstream_count; i++)
		uses_tls |= settings->upstream[i].url.tls;
	for (size_t i = 0; i < settings->alert_count; i++)
		uses_tls |= settings->alerts[i].url.tls;
	if (uses_tls)
		get_client_context();
}

SSL *tls_create_client(const char *host)
{
	SSL *ssl = check_allocation(SSL_new(get_client_context()));

	if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)) {
		check_allocation(SSL_set1_host(ssl, host) ? ssl : nullptr);
		SSL_set_tlsext_host_name(ssl, host);
	}
	SSL_set_connect_state(ssl);
	return ssl;
}

const char *tls_get_verify_error(const SSL *ssl)
{
	long result = SSL_get_verify_result(ssl);

	return result == X509_V_OK ? nullptr : X509_verify_cert_error_string(result);
}

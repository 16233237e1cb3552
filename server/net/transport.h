/* A transport moves one connection's byte stream over its non-blocking socket, in plaintext or encrypted.
 *
 * An implementation embeds `struct transport` in its own state. It does not own the socket. One thread at a time may
 * use a transport: `write` also runs on a connection group's sender threads. */
#ifndef ASSAY_NET_TRANSPORT_H
#define ASSAY_NET_TRANSPORT_H

#include <openssl/types.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "base/error.h"
#include "config/network.h"

struct settings;

/* The results of an operation, other than a positive byte count. */
enum transport_status {
	TRANSPORT_CONNECTED = 0,
	TRANSPORT_NEEDS_READABLE = -1, /* retry when the socket is readable */
	TRANSPORT_NEEDS_WRITABLE = -2, /* retry when the socket is writable */
	TRANSPORT_CLOSED = -3,         /* end of stream, or a reset by the peer */
	TRANSPORT_FAILED = -4,         /* `error` is set */
};

enum {
	TRANSPORT_RECORD_BYTES_MAX = 16384, /* taken from the socket by one `read` */
	TRANSPORT_BUFFER_BYTES = 65536,     /* also holds a Noise frame that earlier reads began */
};

struct transport {
	/* Advances the handshake of an outgoing connection; first called when the socket becomes writable.
	 * A server transport performs its handshake inside `read`. */
	enum transport_status (*connect)(struct transport *transport, int fd, struct error *error);

	/* `buffer` holds TRANSPORT_BUFFER_BYTES bytes, so a transport never retains decrypted input, and the
	 * socket's readiness alone shows whether more can be read. */
	ssize_t (*read)(struct transport *transport, int fd, void *buffer, struct error *error);

	/* May write fewer than `size` bytes. A retry starts with the unwritten bytes, possibly at another address. */
	ssize_t (*write)(struct transport *transport, int fd, const void *data, size_t size, struct error *error);

	/* While this is true, a `read` may cost milliseconds of CPU time. */
	bool (*is_handshaking)(const struct transport *transport);

	/* Sends any closing message without blocking, and frees the transport. */
	void (*close)(struct transport *transport);
};

/* Removes `size` consumed bytes. Frees a buffer that becomes empty, so that an idle connection holds none. */
void transport_remove_prefix(struct bytes *buffer, size_t size);

struct transport *transport_get_plain(void);              /* stateless, and shared by all connections */
struct transport *transport_create_tls(SSL *ssl, int fd); /* takes ownership of `ssl` */

/* Makes an outgoing TLS transport accept the certificate with this fingerprint and no other, whatever its issuer, names
 * and dates. Call it before `connect`. `fingerprint` must outlive the transport. */
void transport_pin_certificate(struct transport *transport, const struct fingerprint *fingerprint);

/* Loads a PEM certificate chain and key. The caller frees the result with SSL_CTX_free. Returns NULL on failure. */
[[nodiscard]] SSL_CTX *tls_load_server_context(const char *certificate_path, const char *key_path, struct error *error);

/* Loads the system's certificate authorities, once, if any URL in `settings` uses TLS. That reads files and takes a
 * fraction of a second, so call it before the event loop runs, or on another thread. */
void tls_load_authorities(const struct settings *settings);

/* Both return a session that the caller owns. Event loop thread only. A client verifies the server's certificate
 * against the system's authorities and against `host`, a name or a numeric address. */
SSL *tls_create_server(SSL_CTX *context);
SSL *tls_create_client(const char *host);

/* Returns a static string that says why certificate verification failed, or NULL if it has not failed. */
const char *tls_get_verify_error(const SSL *ssl);

#endif

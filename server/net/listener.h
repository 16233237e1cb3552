/* Listeners are the stratum server's bound sockets. An acceptor accepts connections from them,
 * reads the PROXY header where one is expected, and enforces "limits.connections".
 *
 * Both borrow their settings, whose certificates must be loaded, until the next reload. Event loop thread only. */
#ifndef ASSAY_NET_LISTENER_H
#define ASSAY_NET_LISTENER_H

#include <openssl/types.h>

#include "config/settings.h"

struct event_base;

/* Its address is stable until listeners_close, even if a reload removes it. */
struct listener {
	const struct listener_settings *settings; /* points to own_settings */
	struct listener_settings own_settings;    /* a shallow copy */
	struct listener *next_removed;
	int fd;
	SSL_CTX *tls;     /* NULL for plain TCP */
	char address[64]; /* host:port as bound, so with the actual port */
};

/* Zeroed, it is empty. */
struct listeners {
	struct listener *items[LISTENERS_MAX];
	size_t count;
	struct listener *removed; /* closed, but connections may still refer to them */
};

/* Uses the sockets that systemd passed, each of which must have a listener's address, and binds the others. Call
 * listeners_close also after a failure. */
[[nodiscard]] bool listeners_open(struct listeners *listeners, const struct settings *settings, struct error *error);
void listeners_close(struct listeners *listeners);

/* Binds the added addresses, closes the removed ones, and updates the others. A listener that cannot be bound, or whose
 * certificate is not loaded, is not applied, and then none is closed. Sets settings->listeners to what is in effect,
 * which may borrow from the previous settings, and appends each failure to bind to `unapplied`. Call acceptor_detach
 * before it, and acceptor_reload after it. */
void listeners_reload(struct listeners *listeners, struct settings *settings, json_t *unapplied);

/* Writes the local address of socket `fd` as host:port, or [host]:port for IPv6. */
void socket_format_local_address(char *text, size_t capacity, int fd);

struct host_address {
	char text[INET6_ADDRSTRLEN];
};

/* For miners on other hosts: the first IPv4 address of a running interface other than loopback. It may be empty. */
struct host_address get_host_address(void);

/* An accepted, non-blocking socket. Behind a proxy, the address is that of the proxy's client. */
struct peer {
	int fd;
	const struct listener *listener;
	struct in6_addr address; /* IPv4 is mapped */
	char address_text[INET6_ADDRSTRLEN];
};

/* Returns NULL and takes ownership of `peer->fd`, or returns the reason for rejecting `peer`, for the log; an empty
 * one is not logged. */
typedef const char *acceptor_admit_fn(void *context, const struct peer *peer);

/* Raises RLIMIT_NOFILE to its hard limit, and rejects a miner that would use a reserved descriptor.
 * `listeners` must outlive the acceptor. */
struct acceptor *acceptor_create(struct event_base *base, const struct listeners *listeners,
				 const struct settings *settings, acceptor_admit_fn *admit, void *context);
void acceptor_free(struct acceptor *acceptor); /* `acceptor` may be NULL */

/* Leaves new connections in the kernel's backlog for `seconds`, or until acceptor_resume. */
void acceptor_pause(struct acceptor *acceptor, double seconds);
void acceptor_resume(struct acceptor *acceptor);

void acceptor_detach(struct acceptor *acceptor); /* stops watching the listeners' sockets, until acceptor_reload */
void acceptor_reload(struct acceptor *acceptor, const struct listeners *listeners, const struct settings *settings);

/* Call once for each admitted connection, when it closes. `acceptor` may be NULL. */
void acceptor_release_slot(struct acceptor *acceptor);

#endif

/* The control socket, through which other commands reach the pool that is running on a data_dir.
 *
 * It is the stream socket control.sock in that directory, with mode 0600, so only the pool's user and root can connect.
 * A connection carries one request and its reply. A request is a JSON object on one line, whose "request" names it. A
 * reply is a JSON object, which has "error" if the request failed. */
#ifndef ASSAY_CLI_CONTROL_H
#define ASSAY_CLI_CONTROL_H

#include <jansson.h>

#include "base/error.h"

struct event_base;
struct control_client;

/* The server. Event loop thread only. `request` is borrowed for the call. `client` is valid until its reply, which is
 * required, even if the peer has disconnected. */
typedef void control_handler_fn(void *context, const char *name, json_t *request, struct control_client *client);

/* Both touch the disk, so call them while the loop is not running, and with data_directory locked. */
[[nodiscard]] struct control_server *control_create(struct event_base *base, const char *data_directory,
						    control_handler_fn *handle, void *context, struct error *error);
void control_free(struct control_server *control); /* sends what it can of the replies; `control` may be null */

/* Neither blocks. `client` may be null. control_reply takes the reference to `reply`. */
void control_reply(struct control_client *client, json_t *reply);
void control_reply_error(struct control_client *client, const char *message);

/* The client. Both block, and return a new reference, or null if no pool replied within timeout_seconds. */
[[nodiscard]] json_t *control_send(const char *data_directory, const json_t *request, double timeout_seconds,
				   struct error *error);
[[nodiscard]] json_t *control_call(const char *data_directory, const char *name, double timeout_seconds,
				   struct error *error); /* for a request without arguments */

#endif

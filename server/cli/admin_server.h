/* The running pool's side of `assay admin`. Requests are executed one at a time, in order, and a change is durable
 * before its reply. Event loop thread only. */
#ifndef ASSAY_CLI_ADMIN_SERVER_H
#define ASSAY_CLI_ADMIN_SERVER_H

#include "cli/control.h"
#include "pool/ban_list.h"
#include "pool/pool.h"

enum { ADMIN_OPERANDS_MAX = 3 };

/* Fails unless `action` exists and takes `operand_count` operands. Any thread. */
[[nodiscard]] bool admin_check_usage(const char *action, size_t operand_count, struct error *error);

/* Loads the bans, so call it before the loop runs. Returns nullptr if they cannot be read. */
struct admin_server *admin_server_create(struct event_base *base, const char *data_directory, struct error *error);
void admin_server_free(struct admin_server *admin); /* after the pool, and before the control server; may be null */

const struct ban_list *admin_server_get_bans(const struct admin_server *admin); /* valid while `admin` is */

/* Requests are executed while a pool is set. Set nullptr before the pool is freed, to reject those that wait. */
void admin_server_set_pool(struct admin_server *admin, struct pool *pool);

/* `json` has "action", "operands", and optionally "chain" and "note". The reply has "message" for the operator, and
 * the same facts as further members. */
void admin_server_handle_request(struct admin_server *admin, json_t *json, struct control_client *client);

#endif

/* Authorization: who may mine, and which address their work pays. Event loop thread only.
 *
 * A login waits in turn for the nodes to validate its addresses, for access.addresses to be resolved, and for its
 * ledger account. The local workers, and miners that arrive while only an
 * upstream supplies work, are admitted with an unverified address, which is verified before any job from the nodes is
 * used. */
#ifndef ASSAY_POOL_AUTH_H
#define ASSAY_POOL_AUTH_H

#include "mining/channel.h"
#include "pool/node_source.h"

/* The pointers must outlive `auth`. Settings passed to auth_reload must stay valid until the next call returns. */
struct auth_params {
	const struct settings *settings;
	struct node_source *nodes;
	struct job_table *jobs;
	struct workers *workers;
	struct ledger *ledger;
	struct channel_manager *channels;
	struct event_base *base;
	const struct ban_list *bans;    /* or NULL */
	void (*changed)(void *context); /* auth_verify_payees may now return true */
	void *context;
};

struct auth *auth_create(const struct auth_params *params);
void auth_reject_pending(struct auth *auth); /* at shutdown */
void auth_free(struct auth *auth);           /* with no login pending; `auth` may be NULL */

/* The channel manager's `authorize` and release_worker. */
void auth_begin_login(struct auth *auth, struct login_request *login);
void auth_release_worker(struct auth *auth, struct worker *worker);

void auth_tick(struct auth *auth); /* call it once a second, before a scheduler update */

/* Each checks the connected workers again by the next tick, a few hundred in each loop iteration, and disconnects those
 * that fail. auth_reload does so only if access.addresses has changed. */
void auth_reload(struct auth *auth, const struct settings *settings);
void auth_schedule_recheck(struct auth *auth);

/* Verifies the workers that were admitted unverified, as far as is possible now. Returns true if none remains. */
bool auth_verify_payees(struct auth *auth);

/* Look-ups by address, for the API. */

enum payee_status {
	PAYEE_VALID,
	PAYEE_NOT_ALLOWED, /* valid, but not in access.addresses */
	PAYEE_INVALID,
	PAYEE_UNVERIFIED, /* no node answered, or the pool has none */
};

/* Borrowed for the duration of the callback. */
struct payee_result {
	enum payee_status status;
	const char *address;         /* as a login's would be normalized; empty if the text has none */
	const struct script *script; /* NULL unless the node knows the address, which may still be unsafe */
	const char *reason;          /* empty for PAYEE_VALID */
};

typedef void payee_result_fn(void *context, const struct payee_result *result);

/* Resolves the address that `text` would pay as a user name. Calls `callback` once, unless the lookup is cancelled.
 * Returns NULL if it has already done so, and otherwise a handle that is valid until the callback starts. */
struct payee_lookup *auth_resolve_address(struct auth *auth, const char *text, payee_result_fn *callback,
					  void *context);
void auth_cancel_lookup(struct payee_lookup *lookup); /* `lookup` may be NULL */

#endif

#include "pool/auth.h"

#include <ctype.h>
#include <math.h>

#include "base/timer.h"
#include "mining/job_table.h"
#include "mining/workers.h"
#include "pool/allow_list.h"
#include "pool/ban_list.h"

enum {
	NODE_TIMEOUT_SECONDS = 10,
	AUX_NODE_TIMEOUT_SECONDS = 2,
	ALLOW_LIST_TIMEOUT_SECONDS = 60, /* then a connected worker must match what has been resolved */
	ADDRESS_LENGTH_MIN = 26,
	RECHECK_STEP_SIZE = 256, /* workers and their connections */
};

/* What a request waits for, in order. */
enum auth_stage {
	STAGE_ADDRESS,
	STAGE_AUX_ADDRESS,
	STAGE_ALLOW_LIST,
	STAGE_ACCOUNT,
	STAGE_COUNT,
};

struct auth_request {
	struct auth *auth;
	struct login_request *login; /* NULL in a payee_lookup */
	struct login_fields fields;  /* until the payees are assigned */
	char worker_name[WORKER_NAME_MAX + 1];
	char *aux_addresses;     /* NULL until the payees are assigned */
	struct address *address; /* NULL until then, and in a pool without nodes */
	bool is_plain, has_aux_timed_out;
	struct aux_login *aux_login; /* NULL until then, and without auxiliary chains */

	struct ledger_request *account_request;
	struct account *account;
	char *account_error;

	enum auth_stage stage;
	double stage_time; /* monotonic */
	TAILQ_ENTRY(auth_request) link;
	struct address_waiter waiter;
	const struct address *awaited_address; /* or NULL */
};

struct payee_lookup {
	struct auth_request request; /* must be first: free_request frees the whole lookup */
	payee_result_fn *callback;
	void *context;
};

struct auth {
	struct auth_params params;
	struct aux_chain_set *aux_chains;
	struct login_syntax syntax;
	struct allow_list *allow_list;
	double allow_list_deadline; /* monotonic */
	TAILQ_HEAD(, auth_request) queues[STAGE_COUNT];
	bool has_unverified_workers, needs_recheck;

	/* A recheck in progress has yet to visit the workers below recheck_index. */
	struct event *recheck_timer;
	size_t recheck_index;
	bool has_recheck_found_unverified;
};

static struct aux_node *get_aux_node(const struct auth *auth, size_t chain_index)
{
	return aux_chain_get_node(auth->aux_chains->chains[chain_index - 1]);
}

static struct address_cache *get_cache(const struct auth *auth, size_t chain_index)
{
	return chain_index == PARENT_CHAIN ? node_source_get_addresses(auth->params.nodes)
					   : aux_node_get_addresses(get_aux_node(auth, chain_index));
}

static bool is_upstream_only(const struct auth *auth)
{
	const struct job *job = job_table_get_current(auth->params.jobs);

	return job && job_get_context(job)->source_type == SOURCE_UPSTREAM &&
	       !node_source_has_active_node(auth->params.nodes);
}

/* `address` is the cache's entry for `text`, or NULL in a pool without nodes. */
[[nodiscard]] static bool check_allow_list(const struct auth *auth, const char *text, const struct address *address,
					   struct error *error)
{
	const char *payout_text = auth->params.settings->payout.address;
	bool is_operator =
		address ? address_is_same_payee(address, address_find(get_cache(auth, PARENT_CHAIN), payout_text))
			: string_equal(text, payout_text);

	return is_operator ||
	       allow_list_contains(auth->allow_list, text,
				   address && address->state == ADDRESS_VALID ? &address->script : nullptr) ||
	       fail(error, "%s is not on this pool's list of addresses; ask its operator to add it", text);
}

/* Returns whether an entry that is still unresolved may be another spelling of `address`. */
static bool may_become_allowed(const struct auth *auth, const struct address *address)
{
	return address->state == ADDRESS_VALID && !allow_list_is_complete(auth->allow_list);
}

/* Queues. */

static void enqueue_request(struct auth_request *request, enum auth_stage stage)
{
	request->stage = stage;
	request->stage_time = get_monotonic_time();
	TAILQ_INSERT_TAIL(&request->auth->queues[stage], request, link);
}

static void wait_for_address(struct auth_request *request, enum auth_stage stage, struct address *address)
{
	enqueue_request(request, stage);
	request->awaited_address = address;
	address_wait(address, &request->waiter);
}

static void dequeue_request(struct auth_request *request)
{
	TAILQ_REMOVE(&request->auth->queues[request->stage], request, link);
	if (request->awaited_address)
		address_cancel_wait(&request->waiter);
	request->awaited_address = nullptr;
}

/* Returns the stage's oldest request, if it began to wait by cutoff_time. */
static struct auth_request *peek_request(const struct auth *auth, enum auth_stage stage, double cutoff_time)
{
	struct auth_request *request = TAILQ_FIRST(&auth->queues[stage]);

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer does not see that TAILQ_REMOVE changes the head */
	return request && request->stage_time <= cutoff_time ? request : nullptr;
}

/* Results. */

static void release_fields(struct login_fields *fields)
{
	for (size_t i = 0; i < fields->address_count; i++)
		for (size_t chain_index = 0; chain_index < LOGIN_CHAINS_MAX; chain_index++)
			address_release(fields->addresses[i].lookups[chain_index]);
	login_fields_clear(fields);
}

static void free_request(struct auth_request *request)
{
	ledger_cancel_request(request->account_request);
	aux_login_free(request->aux_login);
	if (request->account)
		ledger_release_account(request->auth->params.ledger, request->account);
	address_release(request->address);
	release_fields(&request->fields);
	free(request->aux_addresses);
	free(request->account_error);
	free(request);
}

static void cancel_request(void *context)
{
	dequeue_request(context);
	free_request(context);
}

static void finish_lookup(struct auth_request *request, enum payee_status status, const char *reason)
{
	const struct payee_lookup *lookup = (struct payee_lookup *)request;
	const struct named_address *named = login_get_leading_address(&request->fields);
	bool has_script = request->address && request->address->state == ADDRESS_VALID && status != PAYEE_UNVERIFIED;

	lookup->callback(lookup->context,
			 &(struct payee_result){status, named ? named->text : "",
						has_script ? &request->address->script : nullptr, reason});
	free_request(request);
}

static void reject_request(struct auth_request *request, const char *reason)
{
	if (!request->login) {
		finish_lookup(request, PAYEE_UNVERIFIED, reason);
		return;
	}
	workers_report_rejected_login(request->auth->params.workers, request->worker_name,
				      request->aux_addresses ? request->aux_addresses : "",
				      request->login->peer_address, reason);
	channel_reject_login(request->login, reason);
	free_request(request);
}

/* The worker takes over the request's addresses and account. */
static void accept_request(struct auth_request *request)
{
	struct auth *auth = request->auth;
	struct worker *worker =
		workers_find_or_create(auth->params.workers, request->worker_name, request->aux_addresses);

	if (!worker) {
		reject_request(request, "the pool has as many workers as its limit allows");
		return;
	}
	if (!worker->address) {
		worker->address = request->address;
		request->address = nullptr;
	}
	if (worker->address && !*request->account->address)
		auth->has_unverified_workers = auth->has_recheck_found_unverified = true;
	worker_add_connection(worker, request->login->peer_address, request->login->user_agent);
	worker_set_account(worker, request->account);
	worker->is_plain = request->is_plain;
	request->account = nullptr;
	if (!worker->payee.aux_login) {
		worker->payee.aux_login = request->aux_login;
		request->aux_login = nullptr;
	}
	channel_accept_login(request->login, worker);
	free_request(request);
}

/* Logins. */

static void resume_request(struct auth_request *request);

/* Every form of a login gives the name ADDRESS.label, so that one name always has one payee. */
static void set_worker_name(struct auth_request *request, const struct named_address *payee)
{
	const char *label = request->fields.label;
	char *name = format_string("%s%s%s", payee ? payee->text : "", payee && *label ? "." : "", label);

	worker_normalize_name(request->worker_name, name);
	free(name);
}

/* The leading address is nearly always the parent's, so the auxiliary nodes are asked only if it is not. */
static bool needs_lookup(const struct login_fields *fields, const struct named_address *address, size_t chain_index)
{
	if (address->chain_index != ANY_CHAIN)
		return chain_index == address->chain_index;
	if (chain_index == PARENT_CHAIN)
		return !address->is_for_other_coin;
	const struct address *parent_lookup = address->lookups[PARENT_CHAIN];

	return address != login_get_leading_address(fields) ||
	       (parent_lookup && parent_lookup->state == ADDRESS_INVALID);
}

static void start_lookups(struct auth_request *request)
{
	for (size_t i = 0; i < request->fields.address_count; i++) {
		struct named_address *address = &request->fields.addresses[i];

		for (size_t chain_index = 0; *address->text && chain_index < request->auth->syntax.chain_count;
		     chain_index++)
			if (!address->lookups[chain_index] && needs_lookup(&request->fields, address, chain_index))
				address->lookups[chain_index] =
					address_acquire(get_cache(request->auth, chain_index), address->text);
	}
}

/* A failed auxiliary node must not keep anyone from mining the parent chain. */
static bool should_wait_for_node(const struct auth_request *request, size_t chain_index)
{
	if (chain_index == PARENT_CHAIN)
		return !request->login->is_local && !is_upstream_only(request->auth);
	enum health_state state = aux_node_get_health(get_aux_node(request->auth, chain_index))->state;

	return !request->has_aux_timed_out && (state == HEALTH_OK || state == HEALTH_UNKNOWN);
}

/* Returns true if the request now waits for one of its lookups. */
static bool wait_for_lookups(struct auth_request *request)
{
	start_lookups(request);
	for (size_t chain_index = 0; chain_index < request->auth->syntax.chain_count; chain_index++) {
		for (size_t i = 0; i < request->fields.address_count; i++) {
			struct address *address = request->fields.addresses[i].lookups[chain_index];

			if (!address || address->state != ADDRESS_UNKNOWN ||
			    !should_wait_for_node(request, chain_index))
				continue;
			wait_for_address(request, chain_index == PARENT_CHAIN ? STAGE_ADDRESS : STAGE_AUX_ADDRESS,
					 address);
			return true;
		}
	}
	return false;
}

/* The parser looks for no more addresses than there are chains, so this counts every word that is long enough. */
static size_t count_possible_addresses(const char *text)
{
	size_t count = 0;

	for (size_t length = 0; *text; text++) {
		length = isalnum((unsigned char)*text) ? length + 1 : 0;
		count += length == ADDRESS_LENGTH_MIN;
	}
	return count;
}

[[nodiscard]] static bool assign_payees(struct auth_request *request, struct error *error)
{
	const struct auth *auth = request->auth;
	const struct named_address *payees[LOGIN_CHAINS_MAX];
	const char *texts[LOGIN_CHAINS_MAX];

	if (!login_assign_payees(payees, &request->fields, &auth->syntax, error))
		return false;
	size_t payee_count = 0;

	for (size_t i = 0; i < LOGIN_CHAINS_MAX; i++) {
		texts[i] = payees[i] ? payees[i]->text : nullptr;
		payee_count += payees[i] != nullptr;
	}
	request->is_plain = !payees[PARENT_CHAIN];
	request->address =
		address_acquire(get_cache(auth, PARENT_CHAIN),
				request->is_plain ? auth->params.settings->payout.address : texts[PARENT_CHAIN]);
	request->aux_addresses = aux_login_format_addresses(auth->aux_chains, texts + 1);
	request->aux_login = aux_login_create(auth->aux_chains, request->aux_addresses);
	if (count_possible_addresses(request->login->user) + count_possible_addresses(request->login->password) >
	    payee_count)
		aux_login_mark_unused_address(request->aux_login);
	set_worker_name(request, payees[PARENT_CHAIN]);
	release_fields(&request->fields);
	return true;
}

/* A channel's coinbase commits to one payee, so every worker on it must have that payee. */
[[nodiscard]] static bool check_same_payee(const struct auth_request *request, struct error *error)
{
	const struct worker *first = request->login->first_worker;

	return !first ||
	       (address_is_same_payee(first->address, request->address) &&
		strcmp(first->aux_addresses, request->aux_addresses) == 0) ||
	       fail(error, "this connection's work already pays another address; use a connection for each address");
}

static void handle_account_loaded(void *context, struct account *account, const struct error *error)
{
	struct auth_request *request = context;

	request->account = account;
	if (!account)
		request->account_error = format_string("the pool cannot read its ledger: %s", error->text);
	if (!request->account_request) /* ledger_load_account has not returned yet */
		return;
	request->account_request = nullptr;
	resume_request(request);
}

/* Returns false if the request must wait. An unverified address has the account whose address is empty. */
static bool load_account(struct auth_request *request)
{
	struct ledger *ledger = request->auth->params.ledger;
	bool is_verified = request->address && request->address->state == ADDRESS_VALID;

	if (request->account && is_verified && !*request->account->address) { /* verified during the load */
		ledger_release_account(ledger, request->account);
		request->account = nullptr;
	}
	if (!request->account && !request->account_error)
		request->account_request = (request->is_plain && is_verified ? ledger_load_plain_account
									     : ledger_load_account)(
			ledger, request->worker_name, is_verified ? request->address->text : "",
			is_verified ? &request->address->script : &(struct script){}, handle_account_loaded, request);
	return !request->account_request;
}

[[nodiscard]] static bool check_bans(const struct auth_request *request, struct error *error)
{
	return request->login->is_local ||
	       ban_list_check(request->auth->params.bans, request->login->peer_address, request->worker_name,
			      request->address && !request->is_plain ? &request->address->script : nullptr, error);
}

static void admit_payee(struct auth_request *request)
{
	struct auth *auth = request->auth;
	struct error error;

	if (!check_bans(request, &error) || !check_same_payee(request, &error) ||
	    !aux_login_check(request->aux_login, request->address, auth->params.settings->payout.mode, &error)) {
		reject_request(request, error.text);
	} else if (!load_account(request)) {
		enqueue_request(request, STAGE_ACCOUNT);
	} else if (request->account_error) {
		reject_request(request, request->account_error);
	} else {
		accept_request(request);
	}
}

/* Repeats every check after each wait, since anything may have changed during it. */
static void advance_login(struct auth_request *request)
{
	struct auth *auth = request->auth;
	struct error error;

	if (!request->aux_addresses && wait_for_lookups(request))
		return;
	if (!request->aux_addresses && !assign_payees(request, &error)) {
		reject_request(request, error.text);
		return;
	}
	struct address *address = request->address;
	bool is_unknown = address && address->state == ADDRESS_UNKNOWN;

	if (is_unknown && should_wait_for_node(request, PARENT_CHAIN)) {
		wait_for_address(request, STAGE_ADDRESS, address);
		return;
	}
	bool is_payable = !address || is_unknown || node_source_check_payee(auth->params.nodes, address, &error);

	if (!address || (is_payable && check_allow_list(auth, address->text, address, &error)))
		admit_payee(request);
	else if (is_payable && may_become_allowed(auth, address))
		enqueue_request(request, STAGE_ALLOW_LIST);
	else
		reject_request(request, error.text);
}

/* Returns true, unless the request now waits. */
static bool advance_lookup(struct auth_request *request)
{
	const struct auth *auth = request->auth;
	struct address *address = request->address;
	struct error error;

	if (address->state == ADDRESS_UNKNOWN && node_source_has_active_node(auth->params.nodes)) {
		wait_for_address(request, STAGE_ADDRESS, address);
		return false;
	}
	if (address->state == ADDRESS_UNKNOWN) {
		finish_lookup(request, PAYEE_UNVERIFIED, "the pool has no node to check the address");
	} else if (!node_source_check_payee(auth->params.nodes, address, &error)) {
		finish_lookup(request, PAYEE_INVALID, error.text);
	} else if (check_allow_list(auth, address->text, address, &error)) {
		finish_lookup(request, PAYEE_VALID, "");
	} else if (!may_become_allowed(auth, address)) {
		finish_lookup(request, PAYEE_NOT_ALLOWED, error.text);
	} else {
		enqueue_request(request, STAGE_ALLOW_LIST);
		return false;
	}
	return true;
}

static void resume_request(struct auth_request *request)
{
	dequeue_request(request);
	if (request->login)
		advance_login(request);
	else
		advance_lookup(request);
}

static void resume_requests(struct auth *auth, enum auth_stage stage, double cutoff_time)
{
	for (struct auth_request *request; (request = peek_request(auth, stage, cutoff_time));) {
		request->has_aux_timed_out |= stage == STAGE_AUX_ADDRESS;
		resume_request(request);
	}
}

static void reject_requests(struct auth *auth, enum auth_stage stage, double cutoff_time, const char *reason)
{
	for (struct auth_request *request; (request = peek_request(auth, stage, cutoff_time));) {
		struct error error;
		bool has_node_error =
			request->awaited_address && !address_check_lookup(request->awaited_address, &error);

		dequeue_request(request);
		reject_request(request, has_node_error ? error.text : reason);
	}
}

static void handle_address_resolved(struct address_waiter *waiter)
{
	struct auth_request *request = CONTAINER_OF(waiter, struct auth_request, waiter);

	request->awaited_address = nullptr;
	resume_request(request);
}

/* Parses the redacted user name, so that access.password reaches no node and no error message. A scheme is
 * public, and stays even if the password is the coin's name. */
[[nodiscard]] static bool parse_login(struct auth_request *request, struct error *error)
{
	const struct auth *auth = request->auth;
	const struct login_request *login = request->login;
	size_t scheme_length = login_get_scheme_length(&auth->syntax, login->user);
	char *redacted = workers_redact_secret(auth->params.workers, login->user + scheme_length);
	char *user = format_string("%.*s%s", (int)scheme_length, login->user, redacted);
	bool is_valid = login_parse(&request->fields, &auth->syntax, user, login->password, error);

	set_worker_name(request, login_get_leading_address(&request->fields));
	if (is_valid && strcmp(user, login->user) != 0) {
		struct login_fields original;

		is_valid = (login_parse(&original, &auth->syntax, login->user, login->password, error) &&
			    original.address_count == request->fields.address_count) ||
			   fail(error, "the user name contains the pool's password where an address is expected");
		login_fields_clear(&original);
	}
	free(redacted);
	free(user);
	return is_valid;
}

void auth_begin_login(struct auth *auth, struct login_request *login)
{
	struct auth_request *request = allocate_array(1, sizeof *request);
	struct error error;

	*request = (struct auth_request){.auth = auth, .login = login, .waiter.resolved = handle_address_resolved};
	bool is_valid = parse_login(request, &error);

	if (!auth->params.settings->node_count) { /* no coinbase is built here, so a name is only a label */
		const struct named_address *address = login_get_leading_address(&request->fields);

		is_valid = !address || check_allow_list(auth, address->text, nullptr, &error);
		request->aux_addresses = check_allocation(strdup(""));
	}
	login->difficulty = request->fields.difficulty;
	login->cancel = cancel_request;
	login->cancel_context = request;
	if (is_valid)
		advance_login(request);
	else
		reject_request(request, error.text);
}

void auth_release_worker(struct auth *, struct worker *worker)
{
	if (worker->connection_count == 1) {
		aux_login_free(worker->payee.aux_login);
		worker->payee.aux_login = nullptr;
	}
	worker_remove_connection(worker);
}

struct payee_lookup *auth_resolve_address(struct auth *auth, const char *text, payee_result_fn *callback, void *context)
{
	struct payee_lookup *lookup = allocate_array(1, sizeof *lookup);
	struct auth_request *request = &lookup->request;

	*lookup = (struct payee_lookup){{.auth = auth, .waiter.resolved = handle_address_resolved}, callback, context};
	if (!login_parse(&request->fields, &auth->syntax, text, "", &(struct error){}) ||
	    !request->fields.address_count) {
		finish_lookup(request, PAYEE_INVALID, "it is not an address");
		return nullptr;
	}
	request->address = address_acquire(get_cache(auth, PARENT_CHAIN), request->fields.addresses->text);
	return advance_lookup(request) ? nullptr : lookup;
}

void auth_cancel_lookup(struct payee_lookup *lookup)
{
	if (lookup)
		cancel_request(&lookup->request);
}

/* Connected workers. */

[[nodiscard]] static bool recheck_worker(struct auth *auth, struct worker *worker, struct error *error)
{
	const struct address *address = worker->address;

	if (!aux_login_check(worker->payee.aux_login, address, auth->params.settings->payout.mode, error) ||
	    !address_check_lookup(address, error) ||
	    (address->state != ADDRESS_UNKNOWN && !node_source_check_payee(auth->params.nodes, address, error)))
		return false;
	if (!check_allow_list(auth, address->text, address, error)) {
		if (!may_become_allowed(auth, address) || get_monotonic_time() > auth->allow_list_deadline)
			return false;
		auth->needs_recheck = true;
	}
	auth->has_recheck_found_unverified |=
		address->state == ADDRESS_UNKNOWN || !worker_load_account(worker, address);
	return true;
}

static void run_recheck_step(struct auth *auth)
{
	size_t worker_count = workers_get_count(auth->params.workers);
	struct error error;

	if (auth->recheck_index > worker_count)
		auth->recheck_index = worker_count;
	for (size_t cost = 0; auth->recheck_index && cost < RECHECK_STEP_SIZE;) {
		struct worker *worker = workers_get_by_index(auth->params.workers, --auth->recheck_index);

		cost += worker->connection_count;
		if (!worker->address || recheck_worker(auth, worker, &error))
			continue;
		worker_report_error(worker, worker->peer_address, error.text);
		channel_manager_close_worker(worker, error.text);
	}
	if (auth->recheck_index)
		timer_start(auth->recheck_timer, 0);
	else
		auth->has_unverified_workers = auth->has_recheck_found_unverified;
}

static TIMER_CALLBACK(continue_recheck, context)
{
	struct auth *auth = context;
	bool had_unverified_workers = auth->has_unverified_workers;

	run_recheck_step(auth);
	if (had_unverified_workers && !auth->has_unverified_workers)
		auth->params.changed(auth->params.context);
}

static void start_recheck(struct auth *auth)
{
	event_del(auth->recheck_timer);
	auth->recheck_index = SIZE_MAX;
	auth->has_recheck_found_unverified = auth->needs_recheck = false;
	run_recheck_step(auth);
}

static void handle_allow_list_completed(void *context)
{
	resume_requests(context, STAGE_ALLOW_LIST, get_monotonic_time());
	start_recheck(context);
}

static void load_allow_list(struct auth *auth)
{
	const struct settings *settings = auth->params.settings;

	allow_list_free(auth->allow_list);
	auth->allow_list = allow_list_create(
		&(struct allow_list_params){auth->params.base,
					    settings->node_count ? get_cache(auth, PARENT_CHAIN) : nullptr,
					    &auth->syntax, handle_allow_list_completed, auth},
		&settings->access.addresses);
	auth->allow_list_deadline = get_monotonic_time() + ALLOW_LIST_TIMEOUT_SECONDS;
}

void auth_tick(struct auth *auth)
{
	double now = get_monotonic_time();

	resume_requests(auth, STAGE_AUX_ADDRESS, now - AUX_NODE_TIMEOUT_SECONDS);
	if (is_upstream_only(auth))
		resume_requests(auth, STAGE_ADDRESS, now);
	reject_requests(auth, STAGE_ADDRESS, now - NODE_TIMEOUT_SECONDS,
			"the pool cannot reach its node to check the address; try again later");
	reject_requests(auth, STAGE_ALLOW_LIST, now - NODE_TIMEOUT_SECONDS,
			"the pool's node has not yet checked the pool's list of addresses; try again later");
	if (auth->needs_recheck && !auth->recheck_index)
		start_recheck(auth);
}

static bool are_lists_equal(const struct string_list *a, const struct string_list *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return a->count == b->count;
}

/* A login that waits for a node has its addresses by chain index. */
static void reload_chains(struct auth *auth, const struct settings *settings)
{
	const char *reason = "the pool's auxiliary chains have changed; try again";
	bool has_same_chains = auth->syntax.chain_count == 1 + settings->auxiliary_count;

	for (size_t i = 0; has_same_chains && i < settings->auxiliary_count; i++)
		has_same_chains = strcmp(auth->syntax.chains[1 + i].name, settings->auxiliary[i].name) == 0;
	if (has_same_chains)
		return;
	reject_requests(auth, STAGE_ADDRESS, INFINITY, reason);
	reject_requests(auth, STAGE_AUX_ADDRESS, INFINITY, reason);
	login_syntax_clear(&auth->syntax);
	login_syntax_init(&auth->syntax, settings);
}

void auth_reload(struct auth *auth, const struct settings *settings)
{
	bool has_new_list = !are_lists_equal(&auth->params.settings->access.addresses, &settings->access.addresses);

	auth->params.settings = settings;
	reload_chains(auth, settings);
	auth->needs_recheck |= auth->aux_chains->count; /* payout.mode decides which auxiliary addresses are allowed */
	workers_set_secret(auth->params.workers, settings->access.password);
	if (!has_new_list)
		return;
	load_allow_list(auth);
	if (allow_list_is_complete(auth->allow_list))
		handle_allow_list_completed(auth);
	else
		auth->needs_recheck = true;
}

void auth_schedule_recheck(struct auth *auth)
{
	auth->needs_recheck = true;
}

bool auth_verify_payees(struct auth *auth)
{
	if (auth->has_unverified_workers && !auth->recheck_index)
		start_recheck(auth);
	return !auth->has_unverified_workers;
}

/* Life cycle. */

struct auth *auth_create(const struct auth_params *params)
{
	struct auth *auth = allocate_array(1, sizeof *auth);

	auth->params = *params;
	auth->aux_chains = merged_mining_get_chains(node_source_get_merged_mining(params->nodes));
	auth->recheck_timer = timer_create_oneshot(params->base, continue_recheck, auth);
	for (enum auth_stage stage = 0; stage < STAGE_COUNT; stage++)
		TAILQ_INIT(&auth->queues[stage]);
	workers_set_secret(params->workers, params->settings->access.password);
	login_syntax_init(&auth->syntax, params->settings);
	load_allow_list(auth);
	return auth;
}

void auth_reject_pending(struct auth *auth)
{
	for (enum auth_stage stage = 0; stage < STAGE_COUNT; stage++)
		reject_requests(auth, stage, INFINITY, "the pool is stopping");
}

void auth_free(struct auth *auth)
{
	if (!auth)
		return;
	allow_list_free(auth->allow_list);
	login_syntax_clear(&auth->syntax);
	event_free(auth->recheck_timer);
	free(auth);
}

#include "cli/admin_server.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/amount.h"
#include "base/background.h"
#include "base/log.h"
#include "base/timer.h"
#include "config/state_file.h"
#include "pool/auth.h"
#include "pool/aux_assignment.h"
#include "pool/transfer.h"

struct admin_operand {
	const char *text;
	char address[ADDRESS_MAX + 1]; /* normalized */
	struct script script;          /* empty unless all of `text` is a valid address */
	enum payee_status status;
	struct error reason; /* unless `status` is PAYEE_VALID */
};

struct admin_request {
	STAILQ_ENTRY(admin_request) link;
	struct admin_server *admin;
	struct control_client *client; /* nullptr if the pool has made the request itself */
	json_t *json;
	const struct admin_action *action;
	const char *chain, *note; /* `chain` may be nullptr */
	struct admin_operand operands[ADMIN_OPERANDS_MAX];
	size_t resolved_count;
	struct payee_lookup *lookup;

	struct transfer transfer;
	struct aux_assignment assignment;

	/* A write of the bans. The writer thread has the last three fields. */
	json_t *ban_records;
	char *ban_text;
	bool is_saved;
	struct error save_error;
};

struct admin_action {
	const char *name, *usage;
	size_t min_operand_count, max_operand_count;
	size_t address_count; /* leading operands that the node is asked about */

	/* Returns false if it rejects the request. Otherwise it calls finish_request, now or later. */
	bool (*execute)(struct admin_request *request, struct error *error);
};

struct admin_server {
	struct pool *pool;
	STAILQ_HEAD(, admin_request) requests;
	bool is_executing; /* the first request's action */
	struct event *advance_timer, *tick;
	uint64_t payouts_revision;

	struct ban_list bans;
	char *ban_path;
	struct background *writer;
};

/* Results */

static void remove_request(struct admin_request *request)
{
	struct admin_server *admin = request->admin;

	if (request == STAILQ_FIRST(&admin->requests))
		admin->is_executing = false;
	STAILQ_REMOVE(&admin->requests, request, admin_request, link);
	auth_cancel_lookup(request->lookup);
	json_decref(request->json);
	json_decref(request->ban_records);
	free(request->ban_text);
	free(request->transfer.adjustments);
	address_release(request->assignment.address);
	free(request);
	timer_start(admin->advance_timer, 0);
}

static void reject_request(struct admin_request *request, const char *message)
{
	log_warning("admin %s failed: %s", request->action->name, message);
	control_reply_error(request->client, message);
	remove_request(request);
}

/* Takes the reference to `reply`. */
static void finish_request(struct admin_request *request, json_t *reply, const char *message)
{
	struct error escaped;

	text_escape(escaped.text, sizeof escaped.text, message);
	log_info("admin %s: %s", request->action->name, message);
	json_object_set_new(check_allocation(reply), "message", json_string(escaped.text));
	control_reply(request->client, reply);
	remove_request(request);
}

/* Miners */

static struct miner_selector get_selector(const struct admin_request *request)
{
	return miner_selector_make(request->operands->text, &request->operands->script);
}

static bool is_selected(const struct miner_selector *selector, const struct worker *worker)
{
	return miner_selector_matches(selector, worker->name,
				      worker->account && !worker->account->is_plain ? &worker->account->script
										    : nullptr);
}

/* Returns the number of connections that `selector` matches. Closes them unless `reason` is nullptr,
 * which a subnet does not allow. */
static size_t select_connections(const struct pool *pool, struct miner_selector selector, const char *reason)
{
	const struct workers *workers = pool_get_workers(pool);
	size_t connection_count = 0;

	if (selector.is_subnet)
		return channel_manager_close_subnets(pool_get_channels(pool), &(struct subnets){&selector.subnet, 1},
						     reason);
	for (size_t i = 0; i < workers_get_count(workers); i++) {
		const struct worker *worker = workers_get_by_index(workers, i);

		if (!is_selected(&selector, worker))
			continue;
		connection_count += worker->connection_count;
		if (reason)
			channel_manager_close_worker(worker, reason);
	}
	return connection_count;
}

static bool execute_kick(struct admin_request *request, struct error *error)
{
	size_t count = select_connections(request->admin->pool, get_selector(request), "the operator has kicked it");

	if (!count)
		return fail(error, "no connection matches \"%s\"", request->operands->text);
	error_set(error, "closed %zu connection%s of \"%s\"", count, count == 1 ? "" : "s", request->operands->text);
	finish_request(request, json_pack("{sI}", "connections", (json_int_t)count), error->text);
	return true;
}

static bool execute_forget(struct admin_request *request, struct error *error)
{
	struct workers *workers = pool_get_workers(request->admin->pool);
	struct miner_selector selector = get_selector(request);
	size_t count = 0, connected_count = 0;

	for (size_t i = workers_get_count(workers); i-- > 0;) {
		struct worker *worker = workers_get_by_index(workers, i);

		if (strcmp(worker->name, selector.text) != 0 &&
		    !(selector.script.size && is_selected(&selector, worker)))
			continue;
		if (worker->connection_count) {
			connected_count++;
		} else {
			workers_forget(workers, worker);
			count++;
		}
	}
	if (!count && connected_count)
		return fail(error, "\"%s\" is connected; stop it or ban it first", selector.text);
	if (!count)
		return fail(error, "there is no worker \"%s\"; expected its full name, as in assay report workers",
			    selector.text);
	error_set(error, "forgot %zu worker%s of \"%s\"; the work and the balance are kept", count,
		  count == 1 ? "" : "s", selector.text);
	finish_request(request, json_pack("{sI}", "workers", (json_int_t)count), error->text);
	return true;
}

static void write_bans(void *context)
{
	struct admin_request *request = context;

	request->is_saved = state_file_save(request->admin->ban_path, request->ban_text, &request->save_error);
}

static void apply_bans(void *context)
{
	struct admin_request *request = context;
	struct admin_server *admin = request->admin;
	struct miner_selector selector = get_selector(request);
	bool is_lifted = json_array_size(request->ban_records) < json_array_size(admin->bans.records);
	const char *kind = selector.is_subnet ? "IP address" : selector.script.size ? "address" : "worker name";
	struct error message;

	if (!request->is_saved || !ban_list_set(&admin->bans, request->ban_records)) {
		reject_request(request, request->save_error.text);
		return;
	}
	size_t count = is_lifted || !admin->pool ? 0 : select_connections(admin->pool, selector, "it is banned");

	if (is_lifted)
		error_set(&message, "the %s \"%s\" is no longer banned", kind, selector.text);
	else
		error_set(&message, "banned the %s \"%s\", and closed %zu connection%s", kind, selector.text, count,
			  count == 1 ? "" : "s");
	finish_request(request, json_pack("{sI}", "connections", (json_int_t)count), message.text);
}

static bool save_bans(struct admin_request *request)
{
	request->ban_text = check_allocation(json_dumps(request->ban_records, JSON_INDENT(1)));
	background_run(request->admin->writer, write_bans, apply_bans, request);
	return true;
}

static bool execute_ban(struct admin_request *request, struct error *error)
{
	struct miner_selector selector = get_selector(request);

	request->ban_records = ban_list_copy_with(&request->admin->bans, &selector, request->note);
	if (json_array_size(request->ban_records) > OPERATOR_BANS_MAX)
		return fail(error, "there are already %d bans, which is the maximum", OPERATOR_BANS_MAX);
	return save_bans(request);
}

static bool execute_unban(struct admin_request *request, struct error *error)
{
	struct miner_selector selector = get_selector(request);

	request->ban_records = ban_list_copy_without(&request->admin->bans, &selector);
	if (json_array_size(request->ban_records) == json_array_size(request->admin->bans.records))
		return fail(error, "there is no ban on \"%s\"; assay admin bans lists them", selector.text);
	return save_bans(request);
}

static bool list_bans(struct admin_request *request, struct error *)
{
	control_reply(request->client, json_pack("{sO?}", "bans", request->admin->bans.records));
	remove_request(request);
	return true;
}

/* Money */

/* Returns the profile of the chain `name`, or of the pool's own if it is nullptr; or nullptr if it is not mined. */
static const struct coin *find_coin(const struct admin_server *admin, const char *name)
{
	struct pool_status status;

	pool_get_status(admin->pool, &status);
	return settings_find_coin(status.settings, name ? name : status.settings->coin->name);
}

static void describe_transfer(struct error *message, const struct admin_request *request)
{
	const struct transfer *transfer = &request->transfer;
	const struct adjustment *first = transfer->adjustments;

	if (first->kind == ADJUSTMENT_MOVE)
		error_set(message, "moved from %s to %s: %g of work in the window", first->from_address,
			  first->to_address, transfer->window_work);
	else
		error_set(message, "settled with %s", first->from_address);
	for (const struct adjustment *adjustment = first; adjustment < first + transfer->count; adjustment++) {
		const struct coin *coin = find_coin(request->admin, adjustment->chain);

		error_set(message, "%s, a balance of %s %s", message->text,
			  amount_format(adjustment->amount, coin ? coin->decimals : 0).text,
			  coin ? coin->ticker : adjustment->chain);
	}
	size_t connection_count = select_connections(
		request->admin->pool, miner_selector_make(first->from_address, &first->from_script), nullptr);

	if (first->kind == ADJUSTMENT_SETTLE)
		error_set(message, "%s, which later blocks pay to payout.address instead", message->text);
	else if (connection_count)
		error_set(message,
			  "%s; %zu of the old address's connections are open, and their new shares stay with it",
			  message->text, connection_count);
}

static void handle_transfer_saved(void *context, const struct error *error)
{
	struct admin_request *request = context;
	const struct transfer *transfer = &request->transfer;
	struct error message = {"the change is stored"};

	if (error) {
		error_set(&message, "%s; the change is not in effect, but a restart may find it stored, so repeat it",
			  error->text);
		reject_request(request, message.text);
		return;
	}
	json_t *balances = check_allocation(json_object());

	for (size_t i = 0; i < transfer->count; i++)
		json_object_set_new(balances, transfer->adjustments[i].chain,
				    json_integer(transfer->adjustments[i].amount));
	if (request->admin->pool) {
		describe_transfer(&message, request);
		pool_request_update(request->admin->pool);
	}
	finish_request(request, json_pack("{so sf}", "balances", balances, "window_work", transfer->window_work),
		       message.text);
}

static bool save_transfer(struct admin_request *request)
{
	ledger_save_adjustments(pool_get_ledger(request->admin->pool), request->transfer.adjustments,
				request->transfer.count, handle_transfer_saved, request);
	return true;
}

/* A member that has left access.addresses can still be paid, and so be a source. */
static bool copy_member(char address[ADDRESS_MAX + 1], struct script *script, const struct admin_operand *operand,
			bool must_be_allowed, struct error *error)
{
	memcpy(address, operand->address, sizeof operand->address);
	*script = operand->script;
	if (script->size && (!must_be_allowed || operand->status == PAYEE_VALID))
		return true;
	return fail(error, "cannot use \"%s\": %s", operand->text,
		    operand->status == PAYEE_NOT_ALLOWED && script->size ? "it is not in access.addresses"
		    : operand->status > PAYEE_NOT_ALLOWED ? operand->reason.text
							  : "expected an address without a worker's name");
}

static bool begin_adjustment(struct adjustment *adjustment, const struct admin_request *request, struct error *error)
{
	*adjustment = (struct adjustment){};
	snprintf(adjustment->note, sizeof adjustment->note, "%s", request->note);
	return copy_member(adjustment->from_address, &adjustment->from_script, &request->operands[0], false, error);
}

static bool execute_move(struct admin_request *request, struct error *error)
{
	struct adjustment move;

	return begin_adjustment(&move, request, error) &&
	       copy_member(move.to_address, &move.to_script, &request->operands[1], request->client, error) &&
	       transfer_build_move(&request->transfer, pool_get_ledger(request->admin->pool), &move, error) &&
	       save_transfer(request);
}

static bool execute_settle(struct admin_request *request, struct error *error)
{
	const struct coin *coin = find_coin(request->admin, request->chain);
	const char *amount = request->operands[1].text;
	struct adjustment settlement;

	if (!coin)
		return fail(error, "--chain is \"%s\"; expected the pool's coin or the name of an auxiliary chain",
			    request->chain);
	if (!begin_adjustment(&settlement, request, error))
		return false;
	if (amount && (!amount_parse(&settlement.amount, amount, coin->decimals) || !settlement.amount))
		return fail(error, "AMOUNT is \"%s\"; expected %s above 0, with a decimal point and up to %u decimals",
			    amount, coin->ticker, coin->decimals);
	snprintf(settlement.chain, sizeof settlement.chain, "%s", request->chain ? request->chain : coin->name);
	return transfer_build_settlement(&request->transfer, pool_get_ledger(request->admin->pool), &settlement,
					 coin->decimals, error) &&
	       save_transfer(request);
}

/* It is not left executing while it waits, so it is called again, and rejected if the pool stops. */
static bool execute_set_address(struct admin_request *request, struct error *error)
{
	static constexpr double POLL_SECONDS = 0.05;
	struct aux_assignment *assignment = &request->assignment;
	char member_address[ADDRESS_MAX + 1];

	if (!copy_member(member_address, &assignment->member, request->operands, false, error))
		return false;
	assignment->chain_name = request->chain;
	assignment->address_text = request->operands[1].text;
	enum assignment_result result =
		aux_assignment_advance(assignment, pool_get_aux_chains(request->admin->pool), error);

	request->admin->is_executing = false;
	if (result == ASSIGNMENT_PENDING)
		timer_start(request->admin->advance_timer, POLL_SECONDS);
	else if (result == ASSIGNMENT_STORED)
		finish_request(request, json_pack("{ss}", "member", member_address), error->text);
	return result != ASSIGNMENT_FAILED;
}

/* Requests */

static const struct admin_action actions[] = {
	{"ban", "WORKER|ADDRESS|IP", 1, 1, 1, execute_ban},
	{"unban", "WORKER|ADDRESS|IP", 1, 1, 1, execute_unban},
	{"bans", "no operand", 0, 0, 0, list_bans},
	{"kick", "WORKER|ADDRESS|IP", 1, 1, 1, execute_kick},
	{"forget", "WORKER|ADDRESS", 1, 1, 1, execute_forget},
	{"move", "OLD_ADDRESS NEW_ADDRESS", 2, 2, 2, execute_move},
	{"settle", "ADDRESS [AMOUNT]", 1, 2, 1, execute_settle},
	{"set-address", "ADDRESS AUX_ADDRESS", 2, 2, 1, execute_set_address},
};

static const struct admin_action *find_action(const char *name, size_t operand_count, struct error *error)
{
	for (const struct admin_action *action = actions; action < actions + COUNT_OF(actions); action++) {
		if (strcmp(action->name, name) != 0)
			continue;
		if (operand_count >= action->min_operand_count && operand_count <= action->max_operand_count)
			return action;
		error_set(error, "%s takes %s", name, action->usage);
		return nullptr;
	}
	error_set(error, "unknown action \"%s\"; see assay admin --help", name);
	return nullptr;
}

bool admin_check_usage(const char *action, size_t operand_count, struct error *error)
{
	return find_action(action, operand_count, error);
}

static void handle_resolved_address(void *context, const struct payee_result *result)
{
	struct admin_request *request = context;
	struct admin_operand *operand = &request->operands[request->resolved_count++];
	size_t text_length = strlen(operand->text), address_length = strlen(result->address);

	request->lookup = nullptr;
	operand->status = result->status;
	snprintf(operand->address, sizeof operand->address, "%s", result->address);
	error_set(&operand->reason, "%s", result->reason);
	/* Only a URI scheme may precede the address. Anything after it names a worker. */
	if (result->script && address_length <= text_length &&
	    strcasecmp(operand->text + text_length - address_length, result->address) == 0)
		operand->script = *result->script;
	timer_start(request->admin->advance_timer, 0);
}

static TIMER_CALLBACK(advance_requests, context)
{
	struct admin_server *admin = context;
	struct admin_request *request = STAILQ_FIRST(&admin->requests);
	struct error error;

	if (!request || request->lookup || admin->is_executing)
		return;
	if (request->resolved_count < request->action->address_count) {
		request->lookup = auth_resolve_address(pool_get_auth(admin->pool),
						       request->operands[request->resolved_count].text,
						       handle_resolved_address, request);
		return;
	}
	admin->is_executing = true;
	if (!request->action->execute(request, &error))
		reject_request(request, error.text);
}

static bool parse_request(struct admin_request *request, struct error *error)
{
	const char *name;
	json_t *operands;

	if (json_unpack(request->json, "{ss so s?s s?s}", "action", &name, "operands", &operands, "chain",
			&request->chain, "note", &request->note) != 0)
		return fail(error, "the request has no \"action\" or \"operands\"");
	request->action = find_action(name, json_array_size(operands), error);
	for (size_t i = 0; request->action && i < json_array_size(operands); i++) {
		request->operands[i].text = json_string_value(json_array_get(operands, i));
		if (!request->operands[i].text || !*request->operands[i].text)
			return fail(error, "operand %zu is empty", i + 1);
	}
	return request->action &&
	       (strlen(request->note) <= ADJUSTMENT_NOTE_MAX ||
		fail(error, "--note is %zu bytes long; the maximum is %d", strlen(request->note), ADJUSTMENT_NOTE_MAX));
}

void admin_server_handle_request(struct admin_server *admin, json_t *json, struct control_client *client)
{
	struct admin_request *request = allocate_array(1, sizeof *request);
	struct error error = {"the pool is stopping"};

	*request = (struct admin_request){.admin = admin, .client = client, .json = json, .note = ""};
	if (!admin->pool || !parse_request(request, &error)) {
		control_reply_error(client, error.text);
		free(request);
		return;
	}
	json_incref(json);
	STAILQ_INSERT_TAIL(&admin->requests, request, link);
	timer_start(admin->advance_timer, 0);
}

/* Changes when a balance on any chain does. */
static uint64_t sum_revisions(struct payouts *payouts)
{
	uint64_t sum = 0;

	for (const struct payout_chain *chain = payouts_get_chain(payouts, nullptr); chain; chain = chain->next)
		sum += payouts_get_chain_revision(payouts, chain);
	return sum;
}

static TIMER_CALLBACK(complete_moves, context)
{
	struct admin_server *admin = context;
	struct ledger *ledger = admin->pool ? pool_get_ledger(admin->pool) : nullptr;

	if (!ledger || !STAILQ_EMPTY(&admin->requests) ||
	    admin->payouts_revision == sum_revisions(ledger_get_payouts(ledger)))
		return;
	const char *to_address;
	const struct adjustment *move = transfer_find_incomplete_move(ledger, &to_address);

	admin->payouts_revision = sum_revisions(ledger_get_payouts(ledger));
	if (!move)
		return;
	json_t *request = check_allocation(
		json_pack("{ss s[ss] so}", "action", "move", "operands", move->from_address, to_address, "note",
			  json_sprintf("a block has changed the balance since adjustment %" PRIu64, move->number)));

	admin_server_handle_request(admin, request, nullptr);
	json_decref(request);
}

/* Life cycle */

static bool restore_bans(void *list, json_t *records)
{
	return ban_list_set(list, records);
}

struct admin_server *admin_server_create(struct event_base *base, const char *data_directory, struct error *error)
{
	struct admin_server *admin = allocate_array(1, sizeof *admin);
	json_t *records;

	*admin = (struct admin_server){.advance_timer = timer_create_oneshot(base, advance_requests, admin),
				       .tick = timer_create_periodic(base, 1, complete_moves, admin),
				       .ban_path = format_string("%s/bans.json", data_directory),
				       .writer = background_create(base)};
	STAILQ_INIT(&admin->requests);
	if (!state_file_load(&records, admin->ban_path, restore_bans, &admin->bans, error)) {
		admin_server_free(admin);
		return nullptr;
	}
	json_decref(records);
	return admin;
}

const struct ban_list *admin_server_get_bans(const struct admin_server *admin)
{
	return &admin->bans;
}

void admin_server_set_pool(struct admin_server *admin, struct pool *pool)
{
	struct admin_request *request = STAILQ_FIRST(&admin->requests);

	admin->pool = pool;
	if (admin->is_executing) /* its write completes */
		request = STAILQ_NEXT(request, link);
	for (struct admin_request *next; request; request = next) {
		next = STAILQ_NEXT(request, link);
		reject_request(request, "the pool is stopping");
	}
}

void admin_server_free(struct admin_server *admin)
{
	if (!admin)
		return;
	background_free(admin->writer);
	event_free(admin->advance_timer);
	event_free(admin->tick);
	ban_list_clear(&admin->bans);
	free(admin->ban_path);
	free(admin);
}

#include "ledger/snapshot.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/memory.h"
#include "ledger/rollup.h"

struct snapshot {
	char *location;
	char *payout_address; /* empty if there is none */
	struct store *store;
	bool failed; /* no read is attempted after a failure */
	struct error error;
};

#define READ_STORE(snapshot, function, ...)                                                                           \
	do {                                                                                                          \
		if (!(snapshot)->failed && !STORE_CALL((snapshot)->store, function, __VA_ARGS__, &(snapshot)->error)) \
			(snapshot)->failed = true;                                                                    \
	} while (0)

bool snapshot_close(struct snapshot *snapshot, struct error *error)
{
	bool ok = !snapshot->failed ||
		  fail(error, "cannot read the ledger %s: %s", snapshot->location, snapshot->error.text);

	if (snapshot->store)
		STORE_CALL(snapshot->store, close);
	free(snapshot->location);

	free(snapshot->payout_address);
	free(snapshot);
	return ok;
}

struct snapshot *snapshot_open(const struct store_backend *backend, const struct settings *settings,
			       struct error *error)
{
	struct snapshot *snapshot = allocate_array(1, sizeof *snapshot);

	snapshot->location = backend->format_location(settings);
	snapshot->payout_address = format_string("%s", settings->payout.address ? settings->payout.address : "");
	snapshot->store = rollup_open_copy(backend, settings, &snapshot->error);
	if (snapshot->store)
		return snapshot;
	snapshot->failed = true;
	(void)snapshot_close(snapshot, error);
	return nullptr;
}

void snapshot_visit_accounts(struct snapshot *snapshot,
			     void (*visit)(void *context, const struct account_record *record), void *context)
{
	READ_STORE(snapshot, read_accounts, -INFINITY, SIZE_MAX, visit, context);
}

void snapshot_visit_blocks(struct snapshot *snapshot, void (*visit)(void *context, const struct ledger_block *block),
			   void *context)
{
	READ_STORE(snapshot, read_blocks, false, SIZE_MAX, visit, context);
}

void snapshot_visit_payments(struct snapshot *snapshot, const struct digest *block_id,
			     void (*visit)(void *context, const struct payment *payment), void *context)
{
	READ_STORE(snapshot, read_payments, block_id, nullptr, visit, context);
}

void snapshot_visit_adjustments(struct snapshot *snapshot,
				void (*visit)(void *context, const struct adjustment *adjustment), void *context)
{
	READ_STORE(snapshot, read_adjustments, visit, context);
}

/* Payouts */

struct payout_row {
	struct member *member; /* the member_map key; its address is empty, so that all spellings share the row */
	struct payout_summary summary;
};

struct payout_table {
	struct snapshot *snapshot;
	const char *chain;
	struct pplns_window *window;
	struct member_map rows;
	struct script default_script; /* of payout_address; empty until the ledger shows it, as no node is asked */
	bool block_is_mature;         /* of the block whose payments are being added */
};

static void match_default_script(struct payout_table *table, const char *address, const struct script *script)
{
	if (script->size && strcasecmp(address, table->snapshot->payout_address) == 0)
		table->default_script = *script;
}

static void match_account(void *context, const struct account_record *record)
{
	match_default_script(context, record->account.address, &record->account.script);
}

/* Of two spellings, the summary keeps the one that sorts last, as a split does. */
static struct payout_summary *get_summary(struct payout_table *table, const char *address, const struct script *script)
{
	struct payout_row *row = member_map_find(&table->rows, "", script);

	if (!row) {
		row = allocate_array(1, sizeof *row);
		row->member = member_create("", script);
		row->summary.script = *script;
		member_map_add(&table->rows, row);
	}
	if (!row->summary.address || strcmp(address, row->summary.address) > 0) {
		free((char *)row->summary.address);
		row->summary.address = check_allocation(strdup(address));
	}
	match_default_script(table, address, script);
	return &row->summary;
}

static void free_row(void *item)
{
	struct payout_row *row = item;

	member_unref(row->member);
	free((char *)row->summary.address);
	free(row);
}

static void add_adjustment(void *context, const struct adjustment *adjustment)
{
	struct payout_table *table = context;
	int64_t amount = adjustment->is_discarded ? 0 : adjustment->amount;

	window_move_work(table->window, &adjustment->from_script, adjustment->to_address, &adjustment->to_script,
			 adjustment->last_slice);
	if (strcmp(adjustment->chain, table->chain) != 0 || !adjustment->amount)
		return;
	struct payout_summary *source = get_summary(table, adjustment->from_address, &adjustment->from_script);

	source->balance -= amount;
	source->settled += adjustment->kind == ADJUSTMENT_SETTLE ? adjustment->amount : 0;
	get_summary(table, adjustment->to_address, &adjustment->to_script)->balance += amount;
}

static void add_window_and_adjustments(struct payout_table *table)
{
	struct pplns_window *window = table->window = window_create();
	struct store_state state = {};
	size_t weight_count;
	double total_work = 0;

	READ_STORE(table->snapshot, read_state, &state);
	window_set_size(window, state.pool.window_size);
	READ_STORE(table->snapshot, read_slices, window);
	snapshot_visit_adjustments(table->snapshot, add_adjustment, table);
	struct payee_weight *weights = window_compute_weights(window, &weight_count);

	for (size_t i = 0; i < weight_count; i++)
		total_work += units_to_difficulty(weights[i].work);
	for (size_t i = 0; i < weight_count; i++) {
		struct payout_summary *summary = get_summary(table, weights[i].address, weights[i].script);

		summary->window_work = units_to_difficulty(weights[i].work);
		summary->window_percent = 100 * summary->window_work / total_work;
	}
	free(weights);
	window_free(window);
}

static void add_payment(void *context, const struct payment *payment)
{
	struct payout_table *table = context;
	struct payout_summary *summary = get_summary(table, payment->address, &payment->script);

	*(table->block_is_mature ? &summary->paid : &summary->immature) += payment->amount;
	summary->balance += payment->carried - payment->plain_carried;
	if (payment->plain_carried)
		get_summary(table, "", &(struct script){})->balance += payment->plain_carried;
}

/* Moves the work and balance under plain names, which have the empty script, to payout_address. */
static void assign_plain_row(struct payout_table *table)
{
	struct payout_row *plain = member_map_find(&table->rows, "", &(struct script){});

	if (!plain)
		return;
	member_map_remove(&table->rows, plain);
	if (!table->default_script.size)
		snapshot_visit_accounts(table->snapshot, match_account, table);
	if (plain->summary.balance || plain->summary.window_work > 0) {
		struct script script = table->default_script;
		struct payout_summary *summary = get_summary(table, table->snapshot->payout_address, &script);

		summary->balance += plain->summary.balance;
		summary->window_work += plain->summary.window_work;
		summary->window_percent += plain->summary.window_percent;
	}
	free_row(plain);
}

static void add_block_payments(void *context, const struct ledger_block *block)
{
	struct payout_table *table = context;

	table->block_is_mature = block->status == BLOCK_MATURE;
	if (block_status_is_payable(block->status) && strcmp(block->chain, table->chain) == 0)
		snapshot_visit_payments(table->snapshot, &block->id, add_payment, table);
}

static int compare_summaries(const void *left, const void *right)
{
	const struct payout_summary *a = left, *b = right;

	if (a->window_work != b->window_work)
		return a->window_work > b->window_work ? -1 : 1;
	if (a->paid != b->paid)
		return a->paid > b->paid ? -1 : 1;
	return strcmp(a->address, b->address);
}

void snapshot_visit_payouts(struct snapshot *snapshot, const char *chain,
			    void (*visit)(void *context, const struct payout_summary *summary), void *context)
{
	struct payout_table table = {.snapshot = snapshot, .chain = chain};

	add_window_and_adjustments(&table);
	snapshot_visit_blocks(snapshot, add_block_payments, &table);
	assign_plain_row(&table);
	void *const *rows = member_map_get_items(&table.rows);
	struct payout_summary *summaries = allocate_array(table.rows.count, sizeof *summaries);

	for (size_t i = 0; i < table.rows.count; i++)
		summaries[i] = ((const struct payout_row *)rows[i])->summary;
	qsort(summaries, table.rows.count, sizeof *summaries, compare_summaries);
	for (size_t i = 0; i < table.rows.count && !snapshot->failed; i++)
		visit(context, &summaries[i]);
	free(summaries);
	member_map_clear(&table.rows, free_row);
}

/* Shares */

struct account_name {
	uint32_t id; /* first, as the sort key */
	char *worker, *address;
	bool is_plain;
};

struct share_iterator {
	bool (*visit)(void *context, const struct stored_share *share);
	void *context;
	struct account_name *names;
	size_t name_count, name_capacity;
	struct share_run run; /* a copy, so that no transaction is open while its shares are visited */
	uint64_t next_share;
};

static void append_account_name(void *context, const struct account_record *record)
{
	struct share_iterator *iterator = context;

	RESERVE_ARRAY(iterator->names, iterator->name_capacity, iterator->name_count + 1);
	iterator->names[iterator->name_count++] =
		(struct account_name){record->id, check_allocation(strdup(record->account.name)),
				      check_allocation(strdup(record->account.address)), record->account.is_plain};
}

static int compare_ids(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static bool visit_run(struct snapshot *snapshot, struct share_iterator *iterator)
{
	const struct bytes *records = &iterator->run.records;
	struct record_reader reader = {.cursor = records->data, .end = records->data + records->size};
	const struct share_credit *credit = &reader.share.credit;

	for (enum record_kind kind; (kind = journal_decode_record(&reader)) != RECORD_END;) {
		if (kind == RECORD_JOB)
			continue;
		if (kind != RECORD_SHARE) {
			snapshot->failed = true;
			return fail(&snapshot->error, "share %" PRIu64 " is corrupt", iterator->next_share);
		}
		const struct account_name *name = iterator->names
							  ? bsearch(&credit->account, iterator->names,
								    iterator->name_count, sizeof *name, compare_ids)
							  : nullptr;
		struct stored_share share = {
			.number = iterator->next_share++,
			.slice = credit->slice,
			.time = credit->time,
			.difficulty = credit->difficulty,
			.header = &reader.share.header,
			.worker = name ? name->worker : "",
			.address = name ? name->address : "",
			.upstream = credit->upstream,
			.is_plain = name && name->is_plain,
		};

		if (!iterator->visit(iterator->context, &share))
			return false;
	}
	return true;
}

uint64_t snapshot_visit_shares(struct snapshot *snapshot,
			       bool (*visit)(void *context, const struct stored_share *share), void *context)
{
	struct share_iterator iterator = {.visit = visit, .context = context};
	uint64_t skipped_count = 0;

	snapshot_visit_accounts(snapshot, append_account_name, &iterator);
	if (iterator.names)
		qsort(iterator.names, iterator.name_count, sizeof *iterator.names, compare_ids);
	do {
		READ_STORE(snapshot, read_run, &iterator.run, iterator.next_share);
		if (snapshot->failed || !iterator.run.records.size)
			break;
		skipped_count += iterator.next_share ? iterator.run.first_share - iterator.next_share : 0;
		iterator.next_share = iterator.run.first_share;
	} while (visit_run(snapshot, &iterator));
	for (size_t i = 0; iterator.names && i < iterator.name_count; i++) {
		free(iterator.names[i].worker);
		free(iterator.names[i].address);
	}
	free(iterator.names);
	bytes_clear(&iterator.run.records);
	return skipped_count;
}

#include "ledger/audit_export.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <search.h>

#include "base/memory.h"
#include "ledger/adjustment_log.h"
#include "ledger/audit_claims.h"
#include "ledger/evidence.h"
#include "ledger/rollup.h"

/* Sums of doubles differ by less than this fraction. The ledger's negligible credits sum to less than the constant. */
static constexpr double WORK_TOLERANCE = 1e-9;
static constexpr double NEGLIGIBLE_WORK = 0x1p-44;

struct exported_payee {
	char address[ADDRESS_MAX + 1];
	bool is_plain, is_written;
	struct script script;
	double threshold; /* its shares of a lower actual difficulty are omitted; 0 if none is */
};

/* From an account's id, or a sample group's first_share, to its payee. */
struct payee_index {
	struct payee_link {
		uint64_t key;
		struct exported_payee *payee;
	} *links;
	size_t count, capacity;
};

struct exported_share {
	uint64_t number;
	struct job_record job;
	struct exported_payee *payee;
	struct share_record record;
};

struct audit_export {
	struct store *store;
	char *coin;
	struct bytes claims;
	bool is_absent; /* the ledger was read, and has no claims */
	FILE *output;
	struct error *error;

	/* The window. */
	uint64_t last_share;
	struct window_boundary boundary;
	double window_work;

	void *payees; /* tsearch tree */
	struct payee_index accounts, groups;
	long double run_work, group_work; /* the parts of window_work that have evidence */
	uint64_t share_count;

	/* The shares that no run has, which must come from samples. The first gap starts at share 0. */
	struct share_gap {
		uint64_t start, end;
	} *gaps;
	size_t gap_count, gap_capacity;
	bool has_written_payees, is_outdated;

	struct exported_share *shares; /* of one run */
	size_t share_capacity;
	struct bytes written_job; /* the data of the last job line */
};

/* Opening */

struct block_search {
	const struct digest *id;
	const char *coin;
	struct error *error;
};

static void explain_missing_claims(void *context, const struct ledger_block *block)
{
	struct block_search *search = context;

	if (!digest_equal(&block->id, search->id))
		return;
	if (strcmp(block->chain, search->coin) != 0)
		error_set(search->error,
			  "block %s is of the auxiliary chain \"%s\"; only blocks of \"%s\" can be audited",
			  digest_format(search->id).text, block->chain, search->coin);
	else
		error_set(search->error,
			  "block %s has no evidence: an earlier release found it, or it was recovered after its "
			  "ledger record was lost",
			  digest_format(search->id).text);
}

[[nodiscard]] static bool read_block_claims(struct audit_export *export, const struct digest *id, struct error *error)
{
	if (!STORE_CALL(export->store, read_claims, &export->claims, id, error))
		return false;
	if (export->claims.size)
		return true;
	error_set(error, "the ledger has no block %s; `assay report blocks` lists the hashes", digest_format(id).text);
	export->is_absent = STORE_CALL(export->store, read_blocks, false, SIZE_MAX, explain_missing_claims,
				       &(struct block_search){id, export->coin, error}, error);
	return false;
}

[[nodiscard]] static bool compute_window_claims(struct audit_export *export, const struct settings *settings,
						struct error *error)
{
	struct store_state state;

	if (!STORE_CALL(export->store, read_state, &state, error))
		return false;
	struct payouts *payouts = payouts_create();
	struct pplns_window *window = payouts_get_window(payouts);
	struct adjustment_log log = {.payouts = payouts};

	window_restore_size(window, state.pool.window_size, state.pool.window_horizon);
	bool ok = STORE_CALL(export->store, read_slices, window, error) &&
		  adjustment_log_load(&log, export->store, error);
	size_t weight_count;
	struct payee_weight *weights = window_compute_weights(window, &weight_count);
	struct audit_terms terms = get_audit_terms(&settings->payout, payouts);
	char *text = format_window_claims(settings->coin, &terms,
					  &(struct window_mark){state.pool.totals.accepted, state.pool.window_size},
					  weights, weight_count);

	bytes_append(&export->claims, text, strlen(text));
	free(text);
	free(weights);
	free(log.adjustments);
	payouts_free(payouts);
	export->is_absent = ok && !weight_count;
	return ok && (weight_count || fail(error, "the window has no work to audit"));
}

[[nodiscard]] static bool parse_window(struct audit_export *export, struct error *error)
{
	json_t *terms =
		json_loadb((const char *)export->claims.data, export->claims.size, JSON_DISABLE_EOF_CHECK, nullptr);
	json_int_t last_share = 0, first_slice = 0;
	bool ok = terms && json_unpack(terms, "{s:I, s:I, s:F, s:F}", "last_share", &last_share, "first_slice",
				       &first_slice, "first_slice_fraction", &export->boundary.fraction, "window_work",
				       &export->window_work) == 0;

	json_decref(terms);
	export->last_share = (uint64_t)last_share;
	export->boundary.slice = (uint64_t)first_slice;
	return ok || fail(error, "the block's stored claims are corrupt");
}

struct audit_export *audit_export_open(const struct store_backend *backend, const struct settings *settings,
				       const struct digest *block_id, bool *is_absent, struct error *error)
{
	struct audit_export *export = allocate_array(1, sizeof *export);

	*is_absent = false;
	export->coin = format_string("%s", settings->coin->name);
	export->store = rollup_open_copy(backend, settings, error);
	if (!export->store) {
		char *location = backend->format_location(settings);

		error_set(error, "cannot read the ledger %s: %s", location, error->text);
		free(location);
	} else if ((block_id ? read_block_claims(export, block_id, error)
			     : compute_window_claims(export, settings, error)) &&
		   parse_window(export, error)) {
		return export;
	}
	*is_absent = export->is_absent;
	audit_export_close(export);
	return nullptr;
}

void audit_export_close(struct audit_export *export)
{
	if (!export)
		return;
	if (export->store)
		STORE_CALL(export->store, close);
	tdestroy(export->payees, free);
	bytes_clear(&export->claims);
	bytes_clear(&export->written_job);
	free(export->accounts.links);
	free(export->groups.links);
	free(export->gaps);
	free(export->shares);
	free(export->coin);
	free(export);
}

/* Payees */

static int compare_payees(const void *left, const void *right)
{
	const struct exported_payee *a = left, *b = right;

	return a->is_plain != b->is_plain ? a->is_plain - b->is_plain : strcmp(a->address, b->address);
}

static struct exported_payee *link_payee(struct audit_export *export, struct payee_index *index, uint64_t key,
					 const char *address, const struct script *script, bool is_plain)
{
	struct exported_payee payee = {.is_plain = is_plain, .script = *script};

	snprintf(payee.address, sizeof payee.address, "%s", address);
	struct exported_payee **node = check_allocation(tsearch(&payee, &export->payees, compare_payees));

	if (*node == &payee)
		*node = memcpy(allocate_array(1, sizeof payee), &payee, sizeof payee);
	RESERVE_ARRAY(index->links, index->capacity, index->count + 1);
	index->links[index->count++] = (struct payee_link){key, *node};
	return *node;
}

static int compare_links(const void *left, const void *right)
{
	uint64_t a = ((const struct payee_link *)left)->key, b = ((const struct payee_link *)right)->key;

	return (a > b) - (a < b);
}

static void sort_index(struct payee_index *index)
{
	if (index->count)
		qsort(index->links, index->count, sizeof *index->links, compare_links);
}

static struct exported_payee *find_payee(const struct payee_index *index, uint64_t key)
{
	const struct payee_link *link = index->count ? bsearch(&(struct payee_link){.key = key}, index->links,
							       index->count, sizeof *link, compare_links)
						     : nullptr;

	return link ? link->payee : nullptr;
}

static void link_account(void *context, const struct account_record *record)
{
	struct audit_export *export = context;

	link_payee(export, &export->accounts, record->id, record->account.address, &record->account.script,
		   record->account.is_plain);
}

/* Returns the fraction of a slice's work that is in the window. */
static double get_slice_weight(const struct audit_export *export, uint64_t slice)
{
	return !slice || slice < export->boundary.slice ? 0
	       : slice == export->boundary.slice        ? export->boundary.fraction
							: 1;
}

static void link_group(void *context, const struct sample_group *group)
{
	struct audit_export *export = context;
	double weight = get_slice_weight(export, group->slice), threshold = ldexp(1, group->level);

	if (weight <= 0 || group->first_share > export->last_share)
		return;
	struct exported_payee *payee = link_payee(export, &export->groups, group->first_share, group->address,
						  &group->script, group->is_plain);

	export->group_work += weight * group->work;
	if (threshold <= group->min_difficulty || threshold <= payee->threshold)
		return;
	if (!export->has_written_payees)
		payee->threshold = threshold;
	else if (export->gap_count > 1 || group->first_share < export->gaps[0].end)
		export->is_outdated = true;
}

/* The pool may sample and thin at any time, so this is repeated to check that the written thresholds still hold. */
[[nodiscard]] static bool read_groups(struct audit_export *export)
{
	export->groups.count = 0;
	export->group_work = 0;
	if (!STORE_CALL(export->store, read_sample_groups, link_group, export, export->error))
		return false;
	sort_index(&export->groups);
	return !export->is_outdated ||
	       fail(export->error, "the pool deleted some of the window's shares during the report; try again");
}

static void write_payee(struct audit_export *export, struct exported_payee *payee)
{
	if (payee->is_written)
		return;
	fputs("{\"type\":\"payee\"", export->output);
	write_payee_members(export->output, "", payee->address, &payee->script);
	fprintf(export->output, ",\"plain\":%s,\"threshold\":%.17g}\n", payee->is_plain ? "true" : "false",
		payee->threshold);
	payee->is_written = true;
}

static void write_adjustment(void *context, const struct adjustment *adjustment)
{
	struct audit_export *export = context;

	if (adjustment->last_share > export->last_share || strcmp(adjustment->chain, export->coin) != 0)
		return;
	fprintf(export->output,
		"{\"type\":\"%s\",\"time\":%.0f,\"amount\":%" PRId64 ",\"last_share\":%" PRIu64
		",\"last_slice\":%" PRIu64,
		adjustment_kind_to_string(adjustment->kind), floor(adjustment->time), adjustment->amount,
		adjustment->last_share, adjustment->last_slice);
	write_payee_members(export->output, "from_", adjustment->from_address, &adjustment->from_script);
	write_payee_members(export->output, "to_", adjustment->to_address, &adjustment->to_script);
	fputs("}\n", export->output);
}

/* Shares */

static void write_job(struct audit_export *export, const struct job_record *record, const struct job_evidence *job)
{
	static const char *const keys[] = {[PART_COINB1] = "coinb1",
					   [PART_COINB2_PREFIX] = "coinb2_prefix",
					   [PART_COINB2_SUFFIX] = "coinb2_suffix",
					   [PART_MERKLE_BRANCH] = "merkle_branch"};
	const uint32_t *sizes = job->header.part_sizes;
	struct bytes *written = &export->written_job;

	if (written->size == record->size && memcmp(written->data, record->data, record->size) == 0)
		return;
	written->size = 0;
	bytes_append(written, record->data, record->size);
	fprintf(export->output, "{\"type\":\"job\",\"has_payee\":%s,\"has_aux_commitment\":%s,\"extranonce_size\":%d",
		job->header.has_payee ? "true" : "false", job->header.has_aux_commitment ? "true" : "false",
		job->header.extranonce_size);
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		write_hex_member(export->output, keys[i], job->parts[i], sizes[i]);
	if (sizes[PART_PROGRAM])
		write_text_member(export->output, "program", (const char *)job->parts[PART_PROGRAM],
				  sizes[PART_PROGRAM]);
	fputs("}\n", export->output);
}

static void write_share(struct audit_export *export, const struct exported_share *share)
{
	const struct share_credit *credit = &share->record.credit;
	const struct share_evidence *evidence = &credit->evidence;
	struct job_evidence job;

	if (ldexp(1, evidence->solution.level) < share->payee->threshold || !decode_job_evidence(&job, &share->job))
		return;
	write_payee(export, share->payee);
	write_job(export, &share->job, &job);
	fprintf(export->output,
		"{\"type\":\"share\",\"number\":%" PRIu64 ",\"slice\":%" PRIu64
		",\"address\":\"%s\"%s,\"difficulty\":%.17g",
		share->number, credit->slice, share->payee->address, share->payee->is_plain ? ",\"plain\":true" : "",
		credit->difficulty);
	write_hex_member(export->output, "extranonce", evidence->solution.extranonce, job.header.extranonce_size);
	if (job.header.has_aux_commitment)
		write_hex_member(export->output, "aux_commitment", evidence->aux_commitment, AUXPOW_COMMITMENT_SIZE);
	write_hex_member(export->output, "header", &share->record.header, sizeof share->record.header);
	fputs("}\n", export->output);
	export->share_count++;
}

static int compare_by_job(const void *left, const void *right)
{
	const struct exported_share *a = left, *b = right;

	if (a->job.id != b->job.id)
		return a->job.id < b->job.id ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

/* Writes the shares of each job together, so that they need one job line. Returns the next share's number. */
static uint64_t write_run(struct audit_export *export, const struct share_run *run)
{
	struct run_reader reader;
	const struct share_record *share = &reader.records.share;
	size_t count = 0;

	for (run_reader_init(&reader, run->first_share, &run->records); run_reader_next(&reader);) {
		double weight = get_slice_weight(export, share->credit.slice);
		struct exported_payee *payee = reader.job && weight > 0 && reader.number <= export->last_share
						       ? find_payee(&export->accounts, share->credit.account)
						       : nullptr;

		if (!payee)
			continue;
		export->run_work += weight * share->credit.difficulty;
		if (ldexp(1, share->credit.evidence.solution.level) < payee->threshold)
			continue;
		RESERVE_ARRAY(export->shares, export->share_capacity, count + 1);
		export->shares[count++] = (struct exported_share){reader.number, *reader.job, payee, *share};
	}
	if (count)
		qsort(export->shares, count, sizeof *export->shares, compare_by_job);
	for (size_t i = 0; i < count; i++)
		write_share(export, &export->shares[i]);
	return reader.number + 1 > run->first_share ? reader.number + 1 : run->first_share + 1;
}

static void add_gap(struct audit_export *export, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;
	RESERVE_ARRAY(export->gaps, export->gap_capacity, export->gap_count + 1);
	export->gaps[export->gap_count++] = (struct share_gap){start, end};
}

[[nodiscard]] static bool check_output(const struct audit_export *export)
{
	return !ferror(export->output) || fail(export->error, "cannot write the audit file: %s", strerror(errno));
}

/* The first run is read before the groups, so that they include every earlier share. */
[[nodiscard]] static bool write_runs(struct audit_export *export)
{
	struct share_run run = {};
	uint64_t next_share = 0;
	bool ok = STORE_CALL(export->store, read_run, &run, next_share, export->error) && read_groups(export);

	for (size_t i = 0; ok && i < export->groups.count; i++)
		write_payee(export, export->groups.links[i].payee);
	export->has_written_payees = true;
	while (ok && run.records.size && run.first_share <= export->last_share) {
		add_gap(export, next_share, run.first_share);
		next_share = write_run(export, &run);
		ok = check_output(export) && STORE_CALL(export->store, read_run, &run, next_share, export->error);
	}
	add_gap(export, next_share, export->last_share + 1);
	bytes_clear(&run.records);
	return ok;
}

static void write_sample(struct audit_export *export, const struct share_sample *sample)
{
	struct exported_payee *payee = find_payee(&export->groups, sample->group_first_share);
	struct run_reader reader;

	if (!payee)
		return;
	run_reader_init(&reader, sample->number, &sample->records);
	if (run_reader_next(&reader) && reader.job)
		write_share(export, &(struct exported_share){sample->number, *reader.job, payee, reader.records.share});
}

[[nodiscard]] static bool write_samples(struct audit_export *export)
{
	struct share_sample sample = {};
	bool ok = true;

	for (size_t i = 0; i < export->gap_count && export->groups.count; i++) {
		uint64_t first_group_share = export->groups.links[0].key, start = export->gaps[i].start;

		for (start = start > first_group_share ? start : first_group_share; ok; start = sample.number + 1) {
			ok = check_output(export) &&
			     STORE_CALL(export->store, read_sample, &sample, start, export->error);
			if (!ok || !sample.records.size || sample.number >= export->gaps[i].end)
				break;
			write_sample(export, &sample);
		}
	}
	bytes_clear(&sample.records);
	return ok;
}

[[nodiscard]] static bool write_evidence(struct audit_export *export)
{
	if (!STORE_CALL(export->store, read_adjustments, write_adjustment, export, export->error) ||
	    !STORE_CALL(export->store, read_accounts, -INFINITY, SIZE_MAX, link_account, export, export->error))
		return false;
	sort_index(&export->accounts);
	return write_runs(export) && read_groups(export) && write_samples(export) && read_groups(export);
}

bool audit_export_write(struct audit_export *export, FILE *output, struct error *error)
{
	export->output = output;
	export->error = error;
	fwrite(export->claims.data, 1, export->claims.size, output);
	if (export->last_share && !write_evidence(export))
		return false;
	double missing_work = (double)(export->window_work - export->run_work - export->group_work);

	fprintf(output, "{\"type\":\"end\",\"share_count\":%" PRIu64 ",\"work_without_evidence\":%.17g}\n",
		export->share_count,
		missing_work > WORK_TOLERANCE * export->window_work + NEGLIGIBLE_WORK ? missing_work : 0);
	fflush(output);
	return check_output(export);
}

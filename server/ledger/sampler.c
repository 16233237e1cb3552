#include "ledger/sampler.h"

#include <math.h>
#include <search.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ledger/evidence.h"

/* These bound each transaction, so that a block's row does not wait long for the write lock. */
enum { RUN_BYTES_PER_BATCH = 4 << 20, GROUPS_PER_THINNING_BATCH = 1024 };

struct group_list {
	struct sample_group **groups; /* owned */
	size_t count, capacity;
};

static struct sample_group *append_group(struct group_list *list, const struct sample_group *group)
{
	RESERVE_ARRAY(list->groups, list->capacity, list->count + 1);
	return list->groups[list->count++] = memcpy(allocate_array(1, sizeof *group), group, sizeof *group);
}

static void clear_groups(struct group_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->groups[i]);
	free(list->groups);
	*list = (struct group_list){};
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_payees_and_marks(const void *left, const void *right)
{
	const struct sample_group *a = left, *b = right;

	if (a->mark != b->mark)
		return compare_numbers(a->mark, b->mark);
	return a->is_plain != b->is_plain ? a->is_plain - b->is_plain : strcmp(a->address, b->address);
}

static int compare_group_keys(const void *left, const void *right)
{
	int order = compare_numbers(((const struct sample_group *)left)->slice,
				    ((const struct sample_group *)right)->slice);

	return order ? order : compare_payees_and_marks(left, right);
}

static void free_nothing(void *)
{
}

/* Any window that contains `group` has at least payee_work of its payee, and pool_work or window_size in all. */
static int compute_level(const struct sample_group *group, double payee_work, double pool_work, double window_size)
{
	double window_work = window_size > 0 ? fmin(pool_work, window_size) : pool_work;
	int level = ilogb(
		fmax(payee_work / SAMPLES_PER_ADDRESS, window_work * group->max_sample_size / SAMPLE_BYTES_PER_WINDOW));

	return MAX(level, group->level);
}

/* Sampling */

/* Where an account's shares go, until the slice or the mark changes. */
struct account_group {
	uint64_t account_id; /* the key */
	uint64_t slice, mark;
	struct sample_group *group; /* nullptr if the account is not stored */
};

struct run_sampler {
	struct store *store;
	struct error *error;
	uint64_t min_slice;
	double window_size, pool_work;
	uint64_t *marks; /* of every block, ascending */
	size_t mark_count, mark_capacity, passed_mark_count;

	/* The current batch. */
	struct share_run *runs;
	size_t run_count, run_capacity;
	struct sample_group **share_groups; /* for each share of `runs`; nullptr if it cannot be a sample */
	size_t share_count, share_capacity;
	struct group_list groups;
	void *groups_by_key, *account_groups; /* tsearch trees */
	struct share_sample *samples;
	size_t sample_count, sample_capacity;
};

static int compare_first_fields(const void *left, const void *right)
{
	return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void append_mark(void *context, const struct ledger_block *block)
{
	struct run_sampler *sampler = context;

	RESERVE_ARRAY(sampler->marks, sampler->mark_capacity, sampler->mark_count + 1);
	sampler->marks[sampler->mark_count++] = block->mark.last_share;
}

/* `share_number` must not decrease between calls. */
static uint64_t get_previous_mark(struct run_sampler *sampler, uint64_t share_number)
{
	if (!sampler->marks)
		return 0;
	while (sampler->passed_mark_count < sampler->mark_count &&
	       sampler->marks[sampler->passed_mark_count] < share_number)
		sampler->passed_mark_count++;
	return sampler->passed_mark_count ? sampler->marks[sampler->passed_mark_count - 1] : 0;
}

[[nodiscard]] static bool load_group(struct run_sampler *sampler, struct account_group *account, uint64_t share_number)
{
	struct sample_group group = {.slice = account->slice,
				     .mark = account->mark,
				     .first_share = share_number,
				     .level = INT8_MIN,
				     .min_difficulty = INFINITY};

	account->group = nullptr;
	if (!STORE_CALL(sampler->store, read_sample_group, &group, (uint32_t)account->account_id, sampler->error))
		return false;
	if (!*group.address)
		return true;
	struct sample_group **found = tfind(&group, &sampler->groups_by_key, compare_group_keys);

	account->group = found ? *found : append_group(&sampler->groups, &group);
	check_allocation(tsearch(account->group, &sampler->groups_by_key, compare_group_keys));
	return true;
}

[[nodiscard]] static bool find_group(struct run_sampler *sampler, struct sample_group **group,
				     const struct share_credit *credit, uint64_t share_number)
{
	struct account_group key = {credit->account, credit->slice, get_previous_mark(sampler, share_number), nullptr};
	struct account_group **node = check_allocation(tsearch(&key, &sampler->account_groups, compare_first_fields));

	if (*node == &key)
		*node = allocate_array(1, sizeof key);
	if ((*node)->slice != key.slice || (*node)->mark != key.mark) {
		**node = key;
		if (!load_group(sampler, *node, share_number))
			return false;
	}
	*group = (*node)->group;
	return true;
}

[[nodiscard]] static bool add_run_to_groups(struct run_sampler *sampler, const struct share_run *run)
{
	struct run_reader reader;
	const struct share_credit *credit = &reader.records.share.credit;

	for (run_reader_init(&reader, run->first_share, &run->records); run_reader_next(&reader);) {
		struct sample_group *group = nullptr;

		if (reader.job && credit->slice && credit->slice >= sampler->min_slice &&
		    !find_group(sampler, &group, credit, reader.number))
			return false;
		RESERVE_ARRAY(sampler->share_groups, sampler->share_capacity, sampler->share_count + 1);
		sampler->share_groups[sampler->share_count++] = group;
		if (!group)
			continue;
		group->work += credit->difficulty;
		group->pool_work = sampler->pool_work += credit->difficulty;
		group->min_difficulty = MIN(group->min_difficulty, credit->difficulty);
		group->max_sample_size =
			MAX(group->max_sample_size, reader.job->size + (uint32_t)sizeof(struct share_record));
	}
	return true;
}

/* Returns the element of share_groups that follows the run's. */
static struct sample_group **select_samples(struct run_sampler *sampler, const struct share_run *run,
					    struct sample_group **group)
{
	struct run_reader reader;
	const struct share_record *share = &reader.records.share;

	for (run_reader_init(&reader, run->first_share, &run->records); run_reader_next(&reader); group++) {
		int level = (int)share->credit.evidence.solution.level;

		if (!*group || level < (*group)->level)
			continue;
		struct share_sample sample = {reader.number, (*group)->first_share, level, {}};

		journal_encode_job(&sample.records, reader.job);
		journal_encode_share(&sample.records, &(struct share_record){}, &share->credit, &share->header);
		RESERVE_ARRAY(sampler->samples, sampler->sample_capacity, sampler->sample_count + 1);
		sampler->samples[sampler->sample_count++] = sample;
	}
	return group;
}

/* Reads runs from *next_share, which it advances, up to end_share. */
[[nodiscard]] static bool read_batch(struct run_sampler *sampler, uint64_t *next_share, uint64_t end_share)
{
	for (size_t size = 0; size < RUN_BYTES_PER_BATCH;) {
		struct share_run run = {};
		bool ok = STORE_CALL(sampler->store, read_run, &run, *next_share, sampler->error);

		if (!ok || !run.records.size || run.first_share >= end_share) {
			bytes_clear(&run.records);
			*next_share = end_share;
			return ok;
		}
		RESERVE_ARRAY(sampler->runs, sampler->run_capacity, sampler->run_count + 1);
		sampler->runs[sampler->run_count++] = run;
		size += run.records.size;
		*next_share = run.first_share + 1;
		if (!add_run_to_groups(sampler, &run))
			return false;
	}
	return true;
}

[[nodiscard]] static bool write_batch(struct run_sampler *sampler, uint64_t first_kept_share)
{
	struct sample_group **share_group = sampler->share_groups;

	for (size_t i = 0; i < sampler->groups.count; i++) {
		struct sample_group *group = sampler->groups.groups[i];

		group->level = compute_level(group, group->work, group->pool_work, sampler->window_size);
	}
	for (size_t i = 0; i < sampler->run_count; i++)
		share_group = select_samples(sampler, &sampler->runs[i], share_group);
	struct sample_batch batch = {first_kept_share, sampler->groups.groups, sampler->samples, sampler->groups.count,
				     sampler->sample_count};

	return STORE_CALL(sampler->store, write_samples, &batch, sampler->error);
}

static void clear_batch(struct run_sampler *sampler)
{
	while (sampler->run_count)
		bytes_clear(&sampler->runs[--sampler->run_count].records);
	while (sampler->sample_count)
		bytes_clear(&sampler->samples[--sampler->sample_count].records);
	tdestroy(sampler->groups_by_key, free_nothing);
	tdestroy(sampler->account_groups, free);
	sampler->groups_by_key = sampler->account_groups = nullptr;
	sampler->share_count = 0;
	clear_groups(&sampler->groups);
}

bool sample_expired_runs(struct store *store, const struct store_retention *retention, struct error *error)
{
	struct run_expiry expiry;
	struct store_state state;

	if (!STORE_CALL(store, read_run_expiry, &expiry, retention->min_run_time, retention->max_run_bytes, error))
		return false;
	if (!expiry.first_kept_share)
		return true;
	struct run_sampler sampler = {
		.store = store, .error = error, .min_slice = retention->min_slice, .pool_work = expiry.pool_work};
	bool ok = STORE_CALL(store, read_state, &state, error) &&
		  STORE_CALL(store, read_blocks, false, SIZE_MAX, append_mark, &sampler, error);

	if (sampler.marks)
		qsort(sampler.marks, sampler.mark_count, sizeof *sampler.marks, compare_first_fields);
	for (uint64_t next_share = 0; ok && next_share < expiry.first_kept_share; clear_batch(&sampler)) {
		sampler.window_size = state.pool.window_size;
		ok = read_batch(&sampler, &next_share, expiry.first_kept_share) && write_batch(&sampler, next_share);
	}
	free(sampler.marks);
	free(sampler.runs);
	free(sampler.share_groups);
	free(sampler.samples);
	return ok;
}

/* Thinning */

struct sample_thinner {
	double window_size;
	void *payee_sums; /* tsearch tree of sample_group; `work` is the sum of the groups visited so far */
	uint64_t mark;
	double pool_work; /* the greatest of the groups with `mark` */
	struct group_list raised_groups;
};

static void thin_group(void *context, const struct sample_group *group)
{
	struct sample_thinner *thinner = context;
	struct sample_group **sum = check_allocation(tsearch(group, &thinner->payee_sums, compare_payees_and_marks));

	if (*sum == group)
		*sum = memcpy(allocate_array(1, sizeof *group), group, sizeof *group);
	else
		(*sum)->work += group->work;
	thinner->pool_work =
		group->mark == thinner->mark ? fmax(thinner->pool_work, group->pool_work) : group->pool_work;
	thinner->mark = group->mark;
	int level = compute_level(group, (*sum)->work, thinner->pool_work, thinner->window_size);

	if (level > group->level)
		append_group(&thinner->raised_groups, group)->level = level;
}

bool thin_samples(struct store *store, struct error *error)
{
	struct store_state state;

	if (!STORE_CALL(store, read_state, &state, error))
		return false;
	struct sample_thinner thinner = {.window_size = state.pool.window_size};
	const struct group_list *raised = &thinner.raised_groups;
	bool ok = STORE_CALL(store, read_sample_groups, thin_group, &thinner, error);

	for (size_t index = 0; ok && index < raised->count; index += GROUPS_PER_THINNING_BATCH) {
		struct sample_batch batch = {.groups = raised->groups + index,
					     .group_count = MIN(raised->count - index, GROUPS_PER_THINNING_BATCH)};

		ok = STORE_CALL(store, write_samples, &batch, error);
	}
	tdestroy(thinner.payee_sums, free);
	clear_groups(&thinner.raised_groups);
	return ok;
}

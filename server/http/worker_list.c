#include "http/worker_list.h"

#include <sys/param.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/timer.h"
#include "http/json_row.h"

enum { WORKERS_PER_ITERATION = 512, ROWS_PER_PART = 64, ADDRESS_LENGTH_MIN = 26 };

struct worker_match {
	uint64_t id;
	double hashes_per_second, sort_key;
	size_t sort_offset; /* in `name` */
	char name[];
};

struct worker_list {
	struct workers *workers;
	struct event *scan_timer;
	struct background *sorter;

	/* The running query. */
	struct api_query query;
	worker_page_fn *complete; /* NULL while the list is being freed */
	void *context;
	struct worker_match **matches;
	size_t match_count, unscanned_count;
	struct worker_page *page;
};

/* Queries */

static const struct account *get_account(const struct worker *worker)
{
	static const struct account no_account = {.address = ""};

	return worker->account ? worker->account : &no_account;
}

/* Returns the name without its "ADDRESS." prefix, as the dashboard shows it. */
static const char *get_label(const struct worker *worker)
{
	const char *address = get_account(worker)->address;
	size_t length = *address ? strlen(address) : strcspn(worker->name, ". ");
	bool has_prefix = *address ? strncmp(worker->name, address, length) == 0 : length >= ADDRESS_LENGTH_MIN;

	return has_prefix && worker->name[length] == '.' ? worker->name + length + 1 : worker->name;
}

static double get_sort_key(const struct worker *worker, enum worker_order order, double hashes_per_second)
{
	const struct account *account = get_account(worker);
	double keys[] = {[ORDER_BY_HASHRATE] = hashes_per_second,
			 [ORDER_BY_LAST_SHARE] = account->last_share_time,
			 [ORDER_BY_REJECTION_TIME] = worker->error_time,
			 [ORDER_BY_ACCEPTED] = (double)account->accepted,
			 [ORDER_BY_REJECTED] = (double)account->rejected,
			 [ORDER_BY_BEST_DIFFICULTY] = account->best_difficulty,
			 [ORDER_BY_LABEL] = 0};

	return keys[order];
}

static bool is_match(const struct api_query *query, const struct worker *worker, double now)
{
	return (!api_get_member(query) || worker_belongs_to(worker, &query->member)) &&
	       (!query->state_mask || query->state_mask & 1U << worker_get_state(worker, now)) &&
	       (!*query->search || strcasestr(worker->name, query->search)) &&
	       (!*query->label || strcasestr(get_label(worker), query->label));
}

static void add_worker_if_matching(struct worker_list *list, const struct worker *worker, double now)
{
	if (!is_match(&list->query, worker, now))
		return;
	size_t name_size = strlen(worker->name) + 1;
	struct worker_match *match = list->matches[list->match_count++] = allocate_array(1, sizeof *match + name_size);
	double hashes_per_second = worker_get_hashrate(worker, now);

	*match = (struct worker_match){
		worker->id, hashes_per_second, get_sort_key(worker, list->query.sort, hashes_per_second),
		list->query.sort == ORDER_BY_NAME ? 0 : (size_t)(get_label(worker) - worker->name)};
	memcpy(match->name, worker->name, name_size);
}

static int compare_by_id(const void *left, const void *right)
{
	uint64_t a = (*(const struct worker_match *const *)left)->id;
	uint64_t b = (*(const struct worker_match *const *)right)->id;

	return (a > b) - (a < b);
}

static int compare_by_sort_key(const void *left, const void *right)
{
	const struct worker_match *a = *(const struct worker_match *const *)left;
	const struct worker_match *b = *(const struct worker_match *const *)right;

	if (a->sort_key != b->sort_key)
		return a->sort_key > b->sort_key ? -1 : 1;
	int order = strverscmp(a->name + a->sort_offset, b->name + b->sort_offset);

	return order ? order : strverscmp(a->name, b->name);
}

/* An eviction moves the last worker to a lower index, where the scan finds it again. */
static void remove_duplicates(struct worker_list *list)
{
	size_t kept_count = 0;

	qsort((void *)list->matches, list->match_count, sizeof *list->matches, compare_by_id);
	for (size_t i = 0; i < list->match_count; i++) {
		if (kept_count && list->matches[i]->id == list->matches[kept_count - 1]->id)
			free(list->matches[i]);
		else
			list->matches[kept_count++] = list->matches[i];
	}
	list->match_count = kept_count;
}

static void clear_matches(struct worker_list *list)
{
	while (list->match_count)
		free(list->matches[--list->match_count]);
	free((void *)list->matches);
	list->matches = nullptr;
}

/* By default, text ascends and numbers descend. */
static bool is_reversed(const struct api_query *query)
{
	bool is_text = query->sort == ORDER_BY_NAME || query->sort == ORDER_BY_LABEL;

	return query->direction == (is_text ? SORT_DESCENDING : SORT_ASCENDING);
}

/* Runs on the sorter thread. */
static void build_page(void *context)
{
	struct worker_list *list = context;

	remove_duplicates(list);
	qsort((void *)list->matches, list->match_count, sizeof *list->matches, compare_by_sort_key);
	size_t offset = MIN(list->query.offset, list->match_count);
	size_t id_count = MIN(list->query.limit, list->match_count - offset);
	struct worker_page *page = list->page = allocate_array(1, sizeof *page + id_count * sizeof *page->ids);

	*page = (struct worker_page){.match_count = list->match_count, .id_count = id_count};
	for (size_t i = 0; i < list->match_count; i++)
		page->hashes_per_second += list->matches[i]->hashes_per_second;
	for (size_t i = 0; i < id_count; i++)
		page->ids[i] =
			list->matches[is_reversed(&list->query) ? list->match_count - 1 - offset - i : offset + i]->id;
	clear_matches(list);
}

static void deliver_page(void *context)
{
	struct worker_list *list = context;

	if (list->complete)
		list->complete(list->context, list->page);
	else
		free(list->page);
}

/* Scans from the highest index down, so that an eviction cannot make it miss a worker. */
static TIMER_CALLBACK(scan_next_workers, context)
{
	struct worker_list *list = context;
	double now = get_monotonic_time();

	list->unscanned_count = MIN(list->unscanned_count, workers_get_count(list->workers));
	for (size_t i = 0; i < WORKERS_PER_ITERATION && list->unscanned_count; i++)
		add_worker_if_matching(list, workers_get_by_index(list->workers, --list->unscanned_count), now);
	if (list->unscanned_count)
		timer_start(list->scan_timer, 0);
	else
		background_run(list->sorter, build_page, deliver_page, list);
}

struct worker_list *worker_list_create(struct event_base *base, const struct pool *pool)
{
	struct worker_list *list = allocate_array(1, sizeof *list);

	list->workers = pool_get_workers(pool);
	list->scan_timer = timer_create_oneshot(base, scan_next_workers, list);
	list->sorter = background_create(base);
	return list;
}

void worker_list_free(struct worker_list *list)
{
	if (!list)
		return;
	list->complete = nullptr;
	background_free(list->sorter);
	clear_matches(list);
	event_free(list->scan_timer);
	free(list);
}

void worker_list_query(struct worker_list *list, const struct api_query *query, worker_page_fn *complete, void *context)
{
	list->query = *query;
	list->complete = complete;
	list->context = context;
	list->unscanned_count = workers_get_count(list->workers);
	list->matches = (struct worker_match **)allocate_array(list->unscanned_count, sizeof *list->matches);
	timer_start(list->scan_timer, 0);
}

/* Rows */

static void append_worker(struct bytes *output, const struct worker *worker, const char *const *public_keys)
{
	const struct account *account = get_account(worker);
	double now = get_monotonic_time();
	struct row_field fields[] = {
		{"name", ROW_TEXT, .text = worker->name},
		{"label", ROW_TEXT, .text = get_label(worker)},
		{"address", ROW_TEXT, .text = account->address},
		{"state", ROW_TEXT, .text = worker_state_to_string(worker_get_state(worker, now))},
		{"connections", ROW_UNSIGNED, .count = worker->connection_count},
		{"hashrate", ROW_NUMBER, .number = worker_get_hashrate(worker, now)},
		{"difficulty", ROW_NUMBER, .number = worker->activity.difficulty},
		{"share_interval", ROW_NUMBER, .number = activity_get_share_interval(&worker->activity)},
		{"accepted", ROW_UNSIGNED, .count = account->accepted},
		{"rejected", ROW_UNSIGNED, .count = account->rejected},
		{"work", ROW_NUMBER, .number = account->work},
		{"upstream_work", ROW_NUMBER, .number = account->upstream_work},
		{"best_difficulty", ROW_NUMBER, .number = account->best_difficulty},
		{"last_share", ROW_TIME, .number = account->last_share_time},
		{"refusal", ROW_TEXT, .text = worker_get_error(worker)},
		{"refusal_time", ROW_TIME, .number = worker->error_time},
		{"source", ROW_TEXT, .text = worker->peer_address},
		{"agent", ROW_TEXT, .text = worker->user_agent},
		{"protocol", ROW_TEXT, .text = worker->protocol},
		{"auxiliary_addresses", ROW_TEXT, .text = worker->aux_addresses},
		{},
	};

	append_json_row(output, fields, public_keys);
}

bool worker_page_serialize_part(struct worker_page *page, struct evbuffer *output, const struct pool *pool,
				const char *const *public_keys)
{
	size_t end_row_count = page->row_count + ROWS_PER_PART;
	struct bytes part = {};

	bytes_append(&part, "[", page->next_index == 0);
	while (page->next_index < page->id_count && page->row_count < end_row_count) {
		const struct worker *worker = workers_find_by_id(pool_get_workers(pool), page->ids[page->next_index++]);

		if (!worker)
			continue;
		bytes_append(&part, ",", page->row_count++ > 0);
		append_worker(&part, worker, public_keys);
	}
	bytes_append(&part, "]", page->next_index == page->id_count);
	evbuffer_add(output, part.data, part.size);
	bytes_clear(&part);
	return page->next_index < page->id_count;
}

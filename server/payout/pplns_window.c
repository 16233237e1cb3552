#include "payout/pplns_window.h"

#include <math.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/memory.h"

enum {
	SLICES_IN_WINDOW = 1000,
	SLICES_IN_WINDOW_MIN = 16, /* when slices are enlarged */
	RECENT_DIVISOR = 4,        /* recent work is that in the newest 1/RECENT_DIVISOR of the window size */
	HORIZON_WINDOWS = 4,       /* the horizon's minimum, as a multiple of the size: Bitcoin's largest retarget */
	HORIZON_DECAY_DIVISOR = 4, /* new work lowers a larger horizon by 1/HORIZON_DECAY_DIVISOR of itself */

	/* Memory is counted in parts. */
	SLICE_OVERHEAD_PARTS = 4,
	SMALL_PART_COUNT = 20000,               /* up to this, no slice is evicted */
	EXACT_PART_COUNT = 100000,              /* up to this, no slice is enlarged */
	HORIZON_PARTS = 1 << 20,                /* slices are enlarged so that the horizon holds about this many */
	RETAINED_PARTS_MAX = 2 * HORIZON_PARTS, /* beyond this, only the horizon's minimum is retained */
};

/* A span is the fewest slices, from the newest, whose work reaches a limit. Its sums are updated incrementally. */
enum span_index { SPAN_WINDOW, SPAN_RECENT, SPAN_COUNT };

struct window_entry {
	struct member *member; /* the member_map key */
	size_t reference_count;
	uint64_t last_slice;
	size_t last_part_index; /* index in the parts of last_slice */
	work_units span_work[SPAN_COUNT];
	work_units oldest_work; /* nonzero only during window_compute_weights */
};

struct slice_part {
	struct window_entry *entry;
	work_units work;
};

struct window_slice {
	TAILQ_ENTRY(window_slice) link;
	uint64_t number;
	work_units work;
	struct slice_part *parts;
	size_t count, capacity;
};

struct window_span {
	struct window_slice *oldest; /* nullptr only if there is no slice */
	work_units work;
};

struct pplns_window {
	double requested_size;
	work_units size;
	double horizon; /* a double, so that it is stored exactly */
	struct member_map entries;
	TAILQ_HEAD(slice_list, window_slice) slices; /* newest first */
	size_t slice_count, part_count;
	work_units work;
	struct window_span spans[SPAN_COUNT];
	work_units slice_size; /* the limit for the newest slice */
	uint64_t closed_slice; /* no share joins a slice up to this one */
};

struct pplns_window *window_create(void)
{
	struct pplns_window *window = allocate_array(1, sizeof *window);

	TAILQ_INIT(&window->slices);
	window_set_size(window, 0);
	return window;
}

static void remove_slice(struct pplns_window *window, struct window_slice *slice)
{
	TAILQ_REMOVE(&window->slices, slice, link);
	window->slice_count--;
	window->part_count -= slice->count;
	window->work -= slice->work;
	for (size_t i = 0; i < slice->count; i++)
		window_release_entry(window, slice->parts[i].entry);
	free(slice->parts);
	free(slice);
}

void window_free(struct pplns_window *window)
{
	if (!window)
		return;
	for (struct window_slice *slice = TAILQ_FIRST(&window->slices), *next; slice; slice = next) {
		next = TAILQ_NEXT(slice, link);
		remove_slice(window, slice);
	}
	member_map_clear(&window->entries, free);
	free(window);
}

static work_units get_horizon_units(const struct pplns_window *window)
{
	return HORIZON_WINDOWS * window_size_to_units(window->horizon / HORIZON_WINDOWS);
}

static size_t count_used_parts(const struct pplns_window *window)
{
	return window->part_count + SLICE_OVERHEAD_PARTS * window->slice_count;
}

/* With many members, or a size far below the horizon, SLICES_IN_WINDOW would retain too many parts. */
static void update_slice_size(struct pplns_window *window)
{
	window->slice_size = window->size / SLICES_IN_WINDOW;
	if (count_used_parts(window) <= EXACT_PART_COUNT)
		return;
	size_t part_count = MIN(TAILQ_FIRST(&window->slices)->count + SLICE_OVERHEAD_PARTS, HORIZON_PARTS);
	work_units enlarged_size = get_horizon_units(window) / HORIZON_PARTS * part_count;

	window->slice_size = MAX(window->slice_size, MIN(enlarged_size, window->size / SLICES_IN_WINDOW_MIN));
}

void window_restore_size(struct pplns_window *window, double size, double horizon)
{
	window->requested_size = size;
	window->size = window_size_to_units(size > 0 ? size : INFINITY);
	window->horizon = fmax(horizon, HORIZON_WINDOWS * size);
	update_slice_size(window);
}

void window_set_size(struct pplns_window *window, double size)
{
	window_restore_size(window, size, window->horizon);
}

double window_get_horizon(const struct pplns_window *window)
{
	return window->horizon;
}

struct window_entry *window_acquire_entry(struct pplns_window *window, const char *address, const struct script *script)
{
	struct window_entry *entry = member_map_find(&window->entries, address, script);

	if (!entry) {
		entry = allocate_array(1, sizeof *entry);
		entry->member = member_create(address, script);
		member_map_add(&window->entries, entry);
	}
	entry->reference_count++;
	return entry;
}

void window_release_entry(struct pplns_window *window, struct window_entry *entry)
{
	if (!entry || --entry->reference_count)
		return;
	member_map_remove(&window->entries, entry);
	member_unref(entry->member);
	free(entry);
}

const char *window_get_entry_address(const struct window_entry *entry)
{
	return entry->member->address;
}

struct window_cursor window_get_cursor(const struct pplns_window *window)
{
	const struct window_slice *newest = TAILQ_FIRST(&window->slices);

	return newest && newest->number > window->closed_slice ? (struct window_cursor){newest->number, newest->work}
							       : (struct window_cursor){window->closed_slice + 1, 0};
}

uint64_t window_advance_cursor(const struct pplns_window *window, struct window_cursor *cursor, work_units work)
{
	if (cursor->work && cursor->work + work > window->slice_size)
		*cursor = (struct window_cursor){cursor->slice + 1, 0};
	cursor->work += work;
	return cursor->slice;
}

static void update_span(struct pplns_window *window, enum span_index index, work_units limit)
{
	struct window_span *span = &window->spans[index];

	while (span->work < limit && TAILQ_NEXT(span->oldest, link)) {
		span->oldest = TAILQ_NEXT(span->oldest, link);
		span->work += span->oldest->work;
		for (size_t i = 0; i < span->oldest->count; i++)
			span->oldest->parts[i].entry->span_work[index] += span->oldest->parts[i].work;
	}
	while (span->work - span->oldest->work >= limit) {
		span->work -= span->oldest->work;
		for (size_t i = 0; i < span->oldest->count; i++)
			span->oldest->parts[i].entry->span_work[index] -= span->oldest->parts[i].work;
		span->oldest = TAILQ_PREV(span->oldest, slice_list, link);
	}
}

/* Requires a slice. */
static void update_spans(struct pplns_window *window)
{
	update_span(window, SPAN_WINDOW, window->size);
	update_span(window, SPAN_RECENT, (window->size + RECENT_DIVISOR - 1) / RECENT_DIVISOR);
}

static bool is_evictable(const struct pplns_window *window, const struct window_slice *oldest)
{
	size_t part_count = count_used_parts(window);

	return part_count > SMALL_PART_COUNT && window->work - oldest->work >= HORIZON_WINDOWS * window->size &&
	       (part_count > RETAINED_PARTS_MAX || window->work - oldest->work >= get_horizon_units(window));
}

static void evict_old_slices(struct pplns_window *window)
{
	struct window_slice *oldest = TAILQ_LAST(&window->slices, slice_list);

	update_spans(window); /* so that no span includes an evictable slice */
	while (is_evictable(window, oldest)) {
		struct window_slice *newer = TAILQ_PREV(oldest, slice_list, link);

		remove_slice(window, oldest);
		oldest = newer;
	}
}

static struct window_slice *open_slice(struct pplns_window *window, uint64_t number)
{
	struct window_slice *slice = allocate_array(1, sizeof *slice), *previous = TAILQ_FIRST(&window->slices);

	if (previous) {
		previous->capacity = previous->count;
		previous->parts = resize_array(previous->parts, previous->capacity, sizeof *previous->parts);
		evict_old_slices(window);
	} else {
		window->spans[SPAN_WINDOW].oldest = window->spans[SPAN_RECENT].oldest = slice;
	}
	slice->number = number;
	TAILQ_INSERT_HEAD(&window->slices, slice, link);
	window->slice_count++;
	return slice;
}

static void add_part(struct pplns_window *window, struct window_slice *slice, struct window_entry *entry)
{
	RESERVE_ARRAY(slice->parts, slice->capacity, slice->count + 1);
	entry->reference_count++;
	entry->last_slice = slice->number;
	entry->last_part_index = slice->count;
	slice->parts[slice->count++] = (struct slice_part){entry, 0};
	window->part_count++;
	update_slice_size(window);
}

static void add_work(struct pplns_window *window, struct window_entry *entry, uint64_t slice_number, work_units work)
{
	struct window_slice *slice = TAILQ_FIRST(&window->slices);

	if (!slice || slice_number > slice->number)
		slice = open_slice(window, slice_number);
	if (!slice->count || entry->last_slice != slice->number)
		add_part(window, slice, entry);
	slice->parts[entry->last_part_index].work += work;
	slice->work += work;
	window->work += work;
	for (size_t span = 0; span < SPAN_COUNT; span++) {
		entry->span_work[span] += work;
		window->spans[span].work += work;
	}
}

void window_add_work(struct pplns_window *window, struct window_entry *entry, uint64_t slice_number, work_units work)
{
	const struct window_slice *newest = TAILQ_FIRST(&window->slices);

	if (newest && slice_number > newest->number)
		window->horizon = fmax(window->horizon - units_to_difficulty(newest->work) / HORIZON_DECAY_DIVISOR,
				       HORIZON_WINDOWS * window->requested_size);
	add_work(window, entry, slice_number, work);
}

uint64_t window_get_oldest_slice(const struct pplns_window *window)
{
	return TAILQ_EMPTY(&window->slices) ? 0 : TAILQ_LAST(&window->slices, slice_list)->number;
}

struct window_boundary window_get_boundary(struct pplns_window *window)
{
	if (TAILQ_EMPTY(&window->slices))
		return (struct window_boundary){};
	update_spans(window);
	const struct window_span *span = &window->spans[SPAN_WINDOW];
	work_units counted_work = span->oldest->work - (span->work - MIN(span->work, window->size));

	return (struct window_boundary){span->oldest->number, (double)counted_work / (double)span->oldest->work};
}

uint64_t window_close_slice(struct pplns_window *window)
{
	if (!TAILQ_EMPTY(&window->slices))
		window->closed_slice = MAX(window->closed_slice, TAILQ_FIRST(&window->slices)->number);
	return window->closed_slice;
}

static void move_part(struct pplns_window *window, const struct window_slice *slice, struct slice_part *part,
		      struct window_entry *receiver)
{
	for (size_t span = 0; span < SPAN_COUNT; span++) {
		if (slice->number >= window->spans[span].oldest->number) {
			part->entry->span_work[span] -= part->work;
			receiver->span_work[span] += part->work;
		}
	}
	receiver->reference_count++;
	window_release_entry(window, part->entry);
	part->entry = receiver;
}

void window_move_work(struct pplns_window *window, const struct script *from_script, const char *to_address,
		      const struct script *to_script, uint64_t last_slice)
{
	struct window_entry *receiver = window_acquire_entry(window, to_address, to_script);

	window->closed_slice = MAX(window->closed_slice, last_slice);
	for (struct window_slice *slice = TAILQ_LAST(&window->slices, slice_list); slice && slice->number <= last_slice;
	     slice = TAILQ_PREV(slice, slice_list, link))
		for (struct slice_part *part = slice->parts; part < slice->parts + slice->count; part++)
			if (script_equal(&part->entry->member->script, from_script))
				move_part(window, slice, part, receiver);
	window_release_entry(window, receiver);
}

bool window_has_work(const struct pplns_window *window, const struct script *script)
{
	const struct window_slice *slice;

	TAILQ_FOREACH (slice, &window->slices, link)
		for (const struct slice_part *part = slice->parts; part < slice->parts + slice->count; part++)
			if (script_equal(&part->entry->member->script, script))
				return true;
	return false;
}

void window_add_row(struct pplns_window *window, const struct slice_row *row)
{
	struct window_entry *entry = window_acquire_entry(window, row->address, row->script);

	add_work(window, entry, row->slice, row->work);
	window_release_entry(window, entry);
}

struct slice_row *window_get_rows(const struct pplns_window *window, size_t *row_count)
{
	struct slice_row *rows = allocate_array(window->part_count, sizeof *rows);

	*row_count = 0;
	for (struct window_slice *slice = TAILQ_LAST(&window->slices, slice_list); slice;
	     slice = TAILQ_PREV(slice, slice_list, link))
		for (const struct slice_part *part = slice->parts; part < slice->parts + slice->count; part++)
			rows[(*row_count)++] = (struct slice_row){slice->number, part->entry->member->address,
								  &part->entry->member->script, part->work};
	return rows;
}

/* Returns the number of weights. `oldest_work` gets each one's work in the oldest slice of the window. */
static size_t sum_entries_by_script(struct pplns_window *window, struct payee_weight *weights, work_units *oldest_work)
{
	const struct window_slice *oldest = window->spans[SPAN_WINDOW].oldest;
	void *const *entries = member_map_get_items(&window->entries);
	size_t weight_count = 0;

	for (const struct slice_part *part = oldest->parts; part < oldest->parts + oldest->count; part++)
		part->entry->oldest_work += part->work;
	for (size_t i = 0; i < window->entries.count; i++) {
		struct window_entry *entry = get_item_prefetching(entries, i, window->entries.count);

		if (!entry->span_work[SPAN_WINDOW])
			continue;
		struct payee_weight weight = make_weight(entry->member);

		weight.work = entry->span_work[SPAN_WINDOW];
		weight.recent_work = entry->span_work[SPAN_RECENT];
		append_weight(weights, &weight_count, &weight);
		oldest_work[weight_count - 1] += entry->oldest_work;
		entry->oldest_work = 0;
	}
	return weight_count;
}

struct payee_weight *window_compute_weights(struct pplns_window *window, size_t *weight_count)
{
	struct payee_weight *weights = resize_array(nullptr, window->entries.count, sizeof *weights);

	*weight_count = 0;
	if (TAILQ_EMPTY(&window->slices))
		return weights;
	update_spans(window);
	const struct window_span *span = &window->spans[SPAN_WINDOW];
	work_units *oldest_work = allocate_array(window->entries.count, sizeof *oldest_work);
	size_t script_count = sum_entries_by_script(window, weights, oldest_work);

	/* What the newer slices leave of the size is divided among the members of the oldest. */
	work_units remaining_work = window->size - (span->work - span->oldest->work), unused;

	for (size_t i = 0; i < script_count; i++) {
		if (oldest_work[i] && span->work > window->size)
			weights[i].work -= oldest_work[i] -
					   scale_units(remaining_work, oldest_work[i], span->oldest->work, &unused);
		if (weights[i].work)
			weights[(*weight_count)++] = weights[i];
	}
	free(oldest_work);
	return weights;
}

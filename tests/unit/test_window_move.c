#include "tests/unit/support/check.h"

#include "base/memory.h"
#include "payout/pplns_window.h"

enum { MEMBER_COUNT = 5, STEP_COUNT = 400, HISTORY_COUNT = 40 };

static const char *const addresses[MEMBER_COUNT] = {"a", "b", "c", "d", "e"};
static const struct script scripts[MEMBER_COUNT] = {{1, {1}}, {1, {2}}, {1, {3}}, {1, {4}}, {1, {5}}};

struct recorded_move {
	size_t from, to;
	uint64_t last_slice;
};

struct window_history {
	struct slice_row rows[STEP_COUNT]; /* as the store has them */
	size_t owners[STEP_COUNT];         /* of each row, after the moves */
	struct recorded_move moves[STEP_COUNT];
	size_t row_count, move_count;
};

static struct pplns_window *create_window(double size)
{
	struct pplns_window *window = window_create();

	window_set_size(window, size);
	return window;
}

static void apply_move(struct pplns_window *window, const struct recorded_move *move)
{
	window_move_work(window, &scripts[move->from], addresses[move->to], &scripts[move->to], move->last_slice);
}

static void take_random_step(struct window_history *history, struct pplns_window *window)
{
	size_t member = get_random_below(MEMBER_COUNT), other = get_random_below(MEMBER_COUNT);
	struct window_cursor cursor = window_get_cursor(window);
	work_units work = difficulty_to_units((double)(1 + get_random_below(8)));

	if (get_random_below(10) == 0)
		free(window_compute_weights(window, &(size_t){}));
	if (get_random_below(20) == 0 && member != other) {
		history->moves[history->move_count] = (struct recorded_move){member, other, window_close_slice(window)};
		apply_move(window, &history->moves[history->move_count++]);
		for (size_t i = 0; i < history->row_count; i++)
			history->owners[i] = history->owners[i] == member ? other : history->owners[i];
		assert_false(window_has_work(window, &scripts[member]));
		return;
	}
	history->owners[history->row_count] = member;
	history->rows[history->row_count] = (struct slice_row){window_advance_cursor(window, &cursor, work),
							       addresses[member], &scripts[member], work};
	window_add_row(window, &history->rows[history->row_count++]);
}

static void assert_same_weights(struct pplns_window *actual, struct pplns_window *expected)
{
	size_t actual_count, expected_count;
	struct payee_weight *actual_weights = window_compute_weights(actual, &actual_count);
	struct payee_weight *expected_weights = window_compute_weights(expected, &expected_count);

	assert_true(expected_count > 0);
	assert_int_equal(actual_count, expected_count);
	for (size_t i = 0; i < expected_count; i++) {
		assert_string_equal(actual_weights[i].address, expected_weights[i].address);
		assert_true(actual_weights[i].work == expected_weights[i].work);
		assert_true(actual_weights[i].recent_work == expected_weights[i].recent_work);
	}
	free(actual_weights);
	free(expected_weights);
}

TEST(moves_equal_relabelled_shares_when_live_and_when_replayed)
{
	for (size_t index = 0; index < HISTORY_COUNT; index++) {
		double size = (double)(UINT64_C(50) << get_random_below(12));
		struct pplns_window *live = create_window(size), *replayed = create_window(size),
				    *expected = create_window(size);
		struct window_history *history = allocate_array(1, sizeof *history);

		for (size_t step = 0; step < STEP_COUNT; step++)
			take_random_step(history, live);
		for (size_t i = 0; i < history->row_count; i++) {
			const struct slice_row *row = &history->rows[i];
			size_t owner = history->owners[i];

			window_add_row(replayed, row);
			window_add_row(expected,
				       &(struct slice_row){row->slice, addresses[owner], &scripts[owner], row->work});
		}
		for (size_t i = 0; i < history->move_count; i++)
			apply_move(replayed, &history->moves[i]);
		assert_same_weights(live, expected);
		assert_same_weights(replayed, expected);
		assert_int_equal(window_get_cursor(replayed).slice, window_get_cursor(live).slice);
		window_free(live);
		window_free(replayed);
		window_free(expected);
		free(history);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(moves_equal_relabelled_shares_when_live_and_when_replayed),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}

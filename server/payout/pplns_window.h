/* The PPLNS window: the most recent work, by member. No I/O; a window belongs to one thread.
 *
 * A small pool's window can span years, so it stores slices instead of shares. A slice is a sequence of shares with one
 * sum per address. Slices are retained beyond the window, up to the horizon, in case the window grows. docs/payouts.md
 * has the rules and the memory bound. Sizes are in share difficulty. */
#ifndef ASSAY_PAYOUT_PPLNS_WINDOW_H
#define ASSAY_PAYOUT_PPLNS_WINDOW_H

#include "payout/member.h"

struct pplns_window *window_create(void);
void window_free(struct pplns_window *window); /* release every entry first; `window` may be nullptr */

void window_set_size(struct pplns_window *window, double size); /* 0 if unknown: nothing leaves the window */

/* The horizon depends on earlier sizes, so store it with the size, and restore both before adding stored rows. */
double window_get_horizon(const struct pplns_window *window);
void window_restore_size(struct pplns_window *window, double size, double horizon);

/* Finds or creates the entry of `address`, and adds a reference. Each slice with its work holds another. For work under
 * a plain name, `address` and `script` are empty. */
struct window_entry *window_acquire_entry(struct pplns_window *window, const char *address,
					  const struct script *script);
void window_release_entry(struct pplns_window *window, struct window_entry *entry); /* `entry` may be nullptr */
const char *window_get_entry_address(const struct window_entry *entry);             /* valid while `entry` is */

/* The newest slice. Advancing a cursor assigns slices to shares without changing the window, so that a batch can be
 * discarded if its journal write fails. */
struct window_cursor {
	uint64_t slice;
	work_units work;
};

struct window_cursor window_get_cursor(const struct pplns_window *window);

/* Returns the slice number for a share of `work`. */
uint64_t window_advance_cursor(const struct pplns_window *window, struct window_cursor *cursor, work_units work);

/* A `slice_number` above the newest opens a slice; any other adds to the newest. */
void window_add_work(struct pplns_window *window, struct window_entry *entry, uint64_t slice_number, work_units work);

uint64_t window_get_oldest_slice(const struct pplns_window *window); /* 0 if the window is empty */

/* The oldest slice within the window size, and the fraction of its work that counts. */
struct window_boundary {
	uint64_t slice; /* 0 if the window is empty */
	double fraction;
};

struct window_boundary window_get_boundary(struct pplns_window *window);

/* Makes the next share open a slice. Returns the number of the one before that. */
uint64_t window_close_slice(struct pplns_window *window);

/* Reassigns the work of the member `from_script` in the slices up to `last_slice`, and closes those. Linear in their
 * rows. */
void window_move_work(struct pplns_window *window, const struct script *from_script, const char *to_address,
		      const struct script *to_script, uint64_t last_slice);

/* Whether any retained slice, within the window size or not, has work of `script`. Linear in the rows. */
bool window_has_work(const struct pplns_window *window, const struct script *script);

/* One address's work in one slice. */
struct slice_row {
	uint64_t slice;
	const char *address;
	const struct script *script;
	work_units work;
};

void window_add_row(struct pplns_window *window, const struct slice_row *row); /* in ascending slice order */

/* Returns every retained row, in ascending slice order. The caller frees the array; its pointers are valid until the
 * window changes. */
struct slice_row *window_get_rows(const struct pplns_window *window, size_t *row_count);

/* Returns one weight for each script with work within the window size, in script order, with `balance` 0. The cost is
 * linear in the entries, plus the rows that have entered or left the window since the last call. Ownership as for
 * window_get_rows. */
struct payee_weight *window_compute_weights(struct pplns_window *window, size_t *weight_count);

#endif

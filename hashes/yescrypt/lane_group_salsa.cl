/* The Salsa20 core for a lane group, with one column of the subblock per work-item. Included by lane_group.cl.
 *
 * A column is one word of every row. It is held in word 0 of each row variable, and the compiler eliminates the
 * other words. The work-items exchange words through four local memory entries, COLUMNS apart. */

LANE_FN __local uint *get_exchange_word(__local row *exchange, int row, uint column)
{
	return (__local uint *)(exchange + COLUMNS * row) + column % 4;
}

LANE_FN void store_column(__local row *exchange, const row x[SUBBLOCK_ROWS])
{
	warp_barrier();
	UNROLL
	for (int i = 0; i < SUBBLOCK_ROWS; i++)
		if (has_hash(get_compute_position()))
			*get_exchange_word(exchange, i, get_compute_position().row) = x[i].s0;
	warp_barrier();
}

/* The row rotation of salsa_run_round: row i becomes row 4 - i, read from i columns further on. */
LANE_FN void rotate_rows(row x[SUBBLOCK_ROWS], __local row *exchange)
{
	struct lane_position position = get_compute_position();
	uint words[SUBBLOCK_ROWS];

#ifndef KERNEL_NVIDIA
	store_column(exchange, x);
#endif
	UNROLL
	for (int i = SUBBLOCK_ROWS - 1; i > 0; i--)
#ifdef KERNEL_NVIDIA
		words[i] = warp_shuffle_word((position.row + i) % 4 * SLOT_COUNT + position.hash_slot,
					     x[SUBBLOCK_ROWS - i].s0);
#else
		words[i] = *get_exchange_word(exchange, SUBBLOCK_ROWS - i, position.row + i);
#endif
	UNROLL
	for (int i = 1; i < SUBBLOCK_ROWS; i++)
		x[i] = words[i];
}

/* Updates `own`, this work-item's row of the subblock. Returns Integerify for the hash at its transfer position.
 * Local memory may be full, so `exchange` points into an S-box, whose entries are saved and restored. */
LANE_FN uint lane_group_run_salsa(row *own, __local row *exchange)
{
	struct lane_position position = get_compute_position();
	__local row *entry = exchange + COLUMNS * position.row;
	row saved_entry = *entry, x[SUBBLOCK_ROWS], input[SUBBLOCK_ROWS];

	warp_barrier();
	if (has_hash(position))
		*entry = *own;
	warp_barrier();
	UNROLL
	for (int i = 0; i < SUBBLOCK_ROWS; i++)
		x[i] = input[i] = *get_exchange_word(exchange, i, position.row);
	UNROLL_CHUNK
	for (int round = 0; round < yescrypt_count_salsa_rounds(VERSION); round++) {
		salsa_run_quarter_rounds(x);
		rotate_rows(x, exchange);
	}
	UNROLL
	for (int i = 0; i < SUBBLOCK_ROWS; i++)
		x[i] += input[i];
	store_column(exchange, x);
#ifdef KERNEL_NVIDIA
	uint integerified = warp_shuffle_word(get_transfer_position().hash_slot, integerify(x[0]));
#else
	uint integerified = integerify(*exchange);
#endif

	*own = *entry;
	warp_barrier();
	if (has_hash(position))
		*entry = saved_entry;
	warp_barrier();
	return integerified;
}

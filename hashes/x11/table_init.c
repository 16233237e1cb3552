/* The T-tables of the CPU paths. This file is compiled for the baseline instruction set, so any CPU can fill them. */
#include "hashes/x11/aes.h"
#include "hashes/x11/fugue.h"
#include "hashes/x11/groestl.h"
#include "hashes/x11/whirlpool.h"

uint32_t aes_table[aes_table_words];
uint32_t fugue_table[fugue_table_words];
uint32_t groestl_table[groestl_table_words];
uint32_t whirlpool_table[whirlpool_table_words];

[[gnu::constructor]] static void fill_tables(void)
{
	aes_table_fill(aes_table);
	fugue_table_fill(fugue_table);
	groestl_table_fill(groestl_table);
	whirlpool_table_fill(whirlpool_table);
}

/* T-tables, indexed by a data byte, for targets without an S-box instruction.
 *
 * An entry is 4 or 8 bytes wide: the cipher's linear layer applied to the S-box output in a column's first byte. For
 * a later byte it must be rotated left, so a table row holds copies of the entry, each rotated one byte more than
 * the previous one.
 *
 * On a GPU a row spans the banks of local memory. Work-item n reads the copy n positions further on, so there are no
 * bank conflicts for any data. The result is skewed: rotated left by n extra bytes. With 4-byte entries a work-item
 * keeps all its words skewed and never rotates; with 8-byte entries it is faster to unskew each sum. C code has no
 * skew. */
#ifndef ASSAY_HASHES_X11_TABLE_H
#define ASSAY_HASHES_X11_TABLE_H

#include "hashes/lane.h"

#ifdef __OPENCL_VERSION__
#define TABLE_ROW_WORDS (TABLE_BYTES_MAX >= 32768 ? 32 : 16)
#define TABLE_SPACE __local
#define TABLE_ITEM_COUNT GROUP_SIZE
#define TABLE_ITEM_ID ((uint)get_local_id(0))
#define TABLE_SKEW(word) rotate((uint)(word), 8 * TABLE_ITEM_ID)
#define TABLE_UNSKEW(word) rotate((uint)(word), -8 * TABLE_ITEM_ID)
#define TABLE_SKEW_BLOCK(x) rotate(x, (uint4)(8 * TABLE_ITEM_ID))
#define TABLE_UNSKEW_BLOCK(x) rotate(x, (uint4)(-8 * TABLE_ITEM_ID))
#else
#define TABLE_ROW_WORDS 16
#define TABLE_SPACE
#define TABLE_ITEM_COUNT 1
#define TABLE_ITEM_ID 0U
#define TABLE_SKEW(word) (word)
#define TABLE_UNSKEW(word) (word)
#define TABLE_SKEW_BLOCK(x) (x)
#define TABLE_UNSKEW_BLOCK(x) (x)
#endif

enum { TABLE_WORDS = 256 * TABLE_ROW_WORDS };

typedef TABLE_SPACE const uint32_t *table_pointer;

/* Work-items start at different offsets in their rows, to reduce bank conflicts while filling a table. */
LANE_FN void table_set_entry(TABLE_SPACE uint32_t *table, uint32_t index, uint64_t entry, uint32_t width)
{
	if (width == 4)
		entry = (uint32_t)entry | entry << 32;
	NO_UNROLL
	for (uint32_t offset = 0; offset < TABLE_ROW_WORDS; offset += 16) {
		uint32_t first = index * TABLE_ROW_WORDS + (offset + 16 * TABLE_ITEM_ID) % TABLE_ROW_WORDS;

		UNROLL
		for (uint32_t i = 0; i < 16; i++) {
			uint32_t rotation = 4 * i / width % 8 * 8;

			table[first + i] = (uint32_t)((entry << rotation | entry >> -rotation % 64) >> i % 2 * 32);
		}
	}
}

/* Returns the entry for byte byte_index of a column, given the word that contains it. A 4-byte column is skewed; an
 * 8-byte column is not. */
LANE_FN table_pointer table_get_entry(table_pointer table, uint32_t width, uint32_t word, int byte_index)
{
	uint32_t copy = (TABLE_ITEM_ID + (uint32_t)byte_index) * width % (4 * TABLE_ROW_WORDS);
	uint32_t shift = ((width == 4 ? TABLE_ITEM_ID : 0) + (uint32_t)byte_index) % 4 * 8;

#ifdef KERNEL_NVIDIA
	/* A byte dot product extracts, scales and adds in one instruction, without using the logic pipeline. */
	uint offset;

	__asm__("dp4a.u32.u32 %0, %1, %2, %3;"
		: "=r"(offset)
		: "r"(word), "r"(4U * TABLE_ROW_WORDS << shift), "r"(copy));
	return (table_pointer)((__local const uchar *)table + offset);
#else
	return table + ((word >> shift & 0xff) * TABLE_ROW_WORDS + copy / 4);
#endif
}

LANE_FN uint32_t table_read(table_pointer table, uint32_t column, int byte_index)
{
	return *table_get_entry(table, 4, column, byte_index);
}

#endif

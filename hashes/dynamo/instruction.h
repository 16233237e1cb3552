/* Parsed Dynamo instructions, which both the CPU and the GPU execute. For C and OpenCL. */
#ifndef ASSAY_HASHES_DYNAMO_INSTRUCTION_H
#define ASSAY_HASHES_DYNAMO_INSTRUCTION_H

#include "hashes/lane.h"

/* 32 bytes as little-endian words. Addition is per word, with no carry between words. */
struct dynamo_value {
	uint32_t words[8];
} __attribute__((aligned(16)));

/* The VM has a state register, a temp register, and a memory of values that is empty until the first MEMGEN. Reading
 * an empty memory has no effect. P is the SHA-256 of the previous block hash. The sum of a value is the sum of its
 * words. */
enum dynamo_opcode {
	OP_NOP,              /* an unknown mnemonic, which the node ignores */
	OP_ADD,              /* state += literal */
	OP_XOR,              /* state ^= literal */
	OP_SHA2,             /* hash the state `count` times */
	OP_MEMGEN,           /* as OP_SHA2, and the results replace the memory */
	OP_MEMADD,           /* every entry += literal */
	OP_MEMXOR,           /* every entry ^= literal */
	OP_MEMADD_HASHPREV,  /* every entry += state + P */
	OP_MEMXOR_HASHPREV,  /* every entry = (entry + state) ^ P */
	OP_READMEM_MERKLE,   /* state = the entry that the merkle root selects */
	OP_READMEM_HASHPREV, /* state = the entry that the prevhash selects */
	OP_READMEM2_ADD,     /* state = the entry that the sum of state + P selects */
	OP_READMEM2_XOR,     /* state = the entry that the sum of state ^ P selects */
	OP_LOOP,             /* run (the state's sum mod `count`) + 1 iterations */
	OP_ENDLOOP,          /* if iterations remain, jump to instruction `count` */
	OP_IF,               /* skip an instruction if `count` divides the state's sum */
	OP_STORETEMP,        /* temp = state */
	OP_EXECOP,           /* by the state's sum mod 3: state += temp, state ^= temp, or hash the state */
};

struct dynamo_instruction {
	enum dynamo_opcode opcode;
	uint32_t count;
	uint32_t abort_threshold; /* OP_LOOP: a search aborts the nonce above this iteration count */
	struct dynamo_value literal;
};

LANE_FN bool opcode_updates_memory(enum dynamo_opcode opcode)
{
	return opcode >= OP_MEMADD && opcode <= OP_MEMXOR_HASHPREV;
}

LANE_FN bool opcode_reads_memory(enum dynamo_opcode opcode)
{
	return opcode >= OP_READMEM_MERKLE && opcode <= OP_READMEM2_XOR;
}

#endif

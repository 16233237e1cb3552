/* An X-chain is BLAKE-512 followed by a list of stages. A descriptor's `parameters` points to that null-terminated
 * list.
 *
 * chains.c defines the lists, chain.lanes.c runs one on the CPU, and plan.c generates its kernels for chain.cl. */
#ifndef ASSAY_HASHES_X11_CHAIN_H
#define ASSAY_HASHES_X11_CHAIN_H

#include "hashes/kernel.h"
#include "hashes/x11/stage.h"

extern const struct chain_stage stage_bmw, stage_skein, stage_jh, stage_keccak, stage_luffa, stage_cubehash,
	stage_hamsi, stage_shabal;
extern const struct chain_stage stage_groestl, stage_shavite, stage_simd, stage_echo, stage_fugue, stage_whirlpool;

DECLARE_PATH_SYMBOLS(struct cpu_implementation, chain);
extern const struct kernel_implementation chain_kernels;

static inline const struct chain_stage *const *chain_get_stages(const struct algorithm *algorithm)
{
	return algorithm->parameters;
}

#endif

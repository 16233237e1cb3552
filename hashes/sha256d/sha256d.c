/* sha256d: the SHA-256 of the SHA-256 of the header. */
#include <openssl/sha.h>
#include <sys/param.h>

#include "hashes/kernel.h"
#include "hashes/sha256d/dispatch.h"

static void compute_reference(const struct algorithm *, struct digest *digest, const struct header *header)
{
	struct digest first_hash;

	SHA256(header->bytes, sizeof *header, first_hash.bytes);
	SHA256(first_hash.bytes, sizeof first_hash, digest->bytes);
}

static bool build_plan(const struct algorithm *, struct kernel_plan *plan, enum kernel_job job,
		       const struct kernel_device *device, const unsigned tuning_values[])
{
	unsigned group_size = (unsigned)MIN(tuning_values[0], device->is_gpu ? device->max_group_size : 16);

	plan->file = "hashes/sha256d/sha256d.cl";
	plan->stages[0] = (struct kernel_stage){.name = "sha256d", .group_size = group_size};
	plan->version_count = job == KERNEL_SEARCH_ROLLING ? SHA256D_VERSIONS_MAX : 1;
	plan->wave = (size_t)device->compute_units * (device->is_gpu ? 2048 : 64);
	return group_size > 0;
}

static void prepare_work(const struct algorithm *, uint32_t work[KERNEL_WORK_WORDS], const struct search *search,
			 const struct kernel_plan *)
{
	struct sha256d_work prepared = {};

	static_assert(sizeof prepared <= sizeof *work * (KERNEL_WORK_WORDS - WORK_PREPARED));
	sha256d_prepare_work(&prepared, search);
	memcpy(work + WORK_PREPARED, &prepared, sizeof prepared);
}

static const struct kernel_implementation kernels = {
	.tuning_params = {{"group", 4, {256, 512, 128, 64}}},
	.rolls_versions = true,
	.build_plan = build_plan,
	.prepare_work = prepare_work,
};

DECLARE_PATH_SYMBOLS(struct cpu_implementation, sha256d);

const struct algorithm algorithm_sha256d = {
	.name = "sha256d",
	.share_scale = 1,
	.start_difficulty = 8192,
	.has_version_rolling = true,
	.has_firmware_minimum = true,
	.cpu = {CPU_TABLE(sha256d)},
	.kernels = &kernels,
	.compute_reference = compute_reference,
	/* Bitcoin's genesis block */
	.known_answer = {"0100000000000000000000000000000000000000000000000000000000000000000000003ba3edfd"
			 "7a7b12b27ac72c3e67768f617fc81bc3888a51323a9fb8aa4b1e5e4a29ab5f49ffff001d1dac2b7c",
			 "6fe28c0ab6f1b372c1a6a246ae63f74f931e8365e15a089c68d6190000000000"},
};

#include "audit/share_diagnosis.h"

#include <math.h>

#include "base/memory.h"
#include "base/target.h"
#include "hashes/sha256d/merkle.h"

/* Trying every algorithm takes tens of milliseconds, so only this many shares get that search. */
enum { SLOW_SEARCHES_MAX = 50 };

/* A target that fewer hashes than these are expected to meet is no evidence of a cause. */
static constexpr double EVIDENCE_HASHES_MIN = 8;
static constexpr double MULTIPLIER_EVIDENCE_HASHES_MIN = 2;
static constexpr double OTHER_SCALE_HASHES_MIN = 0x1p16; /* many algorithms share the easier scale */
static constexpr double VERSION_SEARCH_HASHES_MIN = 0x1p28;

static struct header build_header(const struct submitted_share *share)
{
	const struct job *job = share->job;
	struct bytes coinbase = {};
	struct header header;
	struct digest root;

	bytes_append(&coinbase, job->coinb1.data, job->coinb1.size);
	bytes_append(&coinbase, share->extranonce, share->extranonce1_size + share->extranonce2_size);
	bytes_append(&coinbase, job->variants->coinb2_prefix.data, job->variants->coinb2_prefix.size);
	merkle_compute_roots(
		&root,
		&(struct merkle_leaf){coinbase.data, coinbase.size, job->merkle_branch, job->merkle_branch_length}, 1);
	bytes_clear(&coinbase);
	store_le32(header.bytes + HEADER_VERSION, job->version | (share->version_bits & share->version_mask));
	memcpy(header.bytes + HEADER_PREVHASH, &job->prevhash, sizeof job->prevhash);
	memcpy(header.bytes + HEADER_MERKLE_ROOT, &root, sizeof root);
	store_le32(header.bytes + HEADER_NTIME, share->ntime);
	store_le32(header.bytes + HEADER_NBITS, job->nbits);
	store_le32(header.bytes + HEADER_NONCE, share->nonce);
	return header;
}

struct digest hash_submitted_share(struct share_diagnoser *diagnoser, const struct submitted_share *share)
{
	struct header header = build_header(share);
	struct digest digest;

	scratch_hash_headers(&diagnoser->scratch, share->job->algorithm, &digest, &header, 1);
	return digest;
}

struct cause_search {
	struct share_diagnoser *diagnoser;
	const struct submitted_share *share;
	struct header header;
	struct error *cause;
	bool has_cause;
	struct digest best_digest; /* of the causes that fit, the one with the lowest is the least likely by chance */
};

static bool is_best_fit(struct cause_search *search, const struct digest *digest, double scale)
{
	struct digest target = target_from_difficulty(search->share->difficulty, scale);

	if (difficulty_to_hashes(search->share->difficulty, scale) < EVIDENCE_HASHES_MIN ||
	    !meets_target(digest, &target) || (search->has_cause && meets_target(&search->best_digest, digest)))
		return false;
	search->best_digest = *digest;
	return search->has_cause = true;
}

static void try_header(struct cause_search *search, struct header header, const char *cause)
{
	const struct algorithm *algorithm = search->share->job->algorithm;
	struct digest digest;

	scratch_hash_headers(&search->diagnoser->scratch, algorithm, &digest, &header, 1);
	if (is_best_fit(search, &digest, algorithm->share_scale))
		error_set(search->cause, "%s", cause);
}

/* Reverses the bytes of each unit of unit_size bytes. */
static void reverse_units(uint8_t *bytes, size_t size, size_t unit_size)
{
	for (uint8_t *unit = bytes; unit < bytes + size; unit += unit_size) {
		for (size_t i = 0; i < unit_size / 2; i++) {
			uint8_t byte = unit[i];

			unit[i] = unit[unit_size - 1 - i];
			unit[unit_size - 1 - i] = byte;
		}
	}
}

static void try_byte_orders(struct cause_search *search, const struct digest *digest)
{
	static const struct {
		size_t offset, size, unit_size;
		const char *cause;
	} mistakes[] = {
		{HEADER_NONCE, 4, 4, "byte order: the nonce is reversed"},
		{HEADER_NTIME, 4, 4, "byte order: ntime is reversed"},
		{HEADER_NBITS, 4, 4, "byte order: nbits is reversed"},
		{HEADER_VERSION, 4, 4, "byte order: the version is reversed"},
		{HEADER_NTIME, 12, 4, "byte order: ntime, nbits and the nonce are reversed"},
		{HEADER_PREVHASH, 32, 4, "byte order: the words of prevhash were not swapped"},
		{HEADER_PREVHASH, 32, 32, "byte order: prevhash is reversed"},
		{HEADER_MERKLE_ROOT, 32, 4, "byte order: the words of the merkle root are swapped"},
		{HEADER_MERKLE_ROOT, 32, 32, "byte order: the merkle root is reversed"},
		{HEADER_VERSION, sizeof(struct header), 4, "byte order: every word of the header is swapped"},
	};
	struct submitted_share share = *search->share;
	struct digest reversed = digest_reverse(digest);

	for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
		struct header header = search->header;

		reverse_units(header.bytes + mistakes[i].offset, mistakes[i].size, mistakes[i].unit_size);
		try_header(search, header, mistakes[i].cause);
	}
	if (is_best_fit(search, &reversed, share.job->algorithm->share_scale))
		error_set(search->cause, "byte order: the hash was compared as a big-endian number");
	reverse_units(share.extranonce + share.extranonce1_size, share.extranonce2_size, share.extranonce2_size);
	try_header(search, build_header(&share), "byte order: extranonce2 is reversed");
	share = *search->share;
	share.ntime = __builtin_bswap32(share.ntime);
	share.nonce = __builtin_bswap32(share.nonce);
	try_header(search, build_header(&share), "byte order: ntime and the nonce are reversed");
}

static void try_version(struct cause_search *search, uint32_t version, const char *cause)
{
	struct header header = search->header;

	store_le32(header.bytes + HEADER_VERSION, version);
	try_header(search, header, cause);
}

static void try_versions(struct cause_search *search)
{
	uint32_t version = search->share->job->version, bits = search->share->version_bits,
		 mask = search->share->version_mask;

	try_version(search, version,
		    "version mask: the miner hashed the job's version, without the bits that it submitted");
	try_version(search, (version & ~mask) | (bits & mask),
		    "version mask: the miner cleared bits of the job's version");
	try_version(search, version ^ bits, "version mask: the miner combined its bits with the job's version by XOR");
	try_version(search, version | bits, "version mask: the miner rolled bits outside the mask");
	try_version(search, version | __builtin_bswap32(bits), "byte order: the version bits are reversed");
	try_version(search, bits, "version mask: the miner hashed its bits without the job's version");
}

static void try_unsubmitted_versions(struct cause_search *search)
{
	const struct algorithm *algorithm = search->share->job->algorithm;
	uint32_t bits = 0;

	if (!algorithm->has_version_rolling ||
	    difficulty_to_hashes(search->share->difficulty, algorithm->share_scale) < VERSION_SEARCH_HASHES_MIN)
		return;
	while ((bits = (bits - BIP320_VERSION_MASK) & BIP320_VERSION_MASK))
		try_version(search, search->share->job->version | bits,
			    "version mask: the miner rolled version bits that it did not submit");
}

/* A miner of another algorithm uses either that algorithm's scale or the pool's. */
static void try_algorithm(struct cause_search *search, const struct algorithm *algorithm)
{
	const struct algorithm *expected = search->share->job->algorithm;
	struct digest digest;

	if (!algorithm || algorithm == expected)
		return;
	scratch_hash_headers(&search->diagnoser->scratch, algorithm, &digest, &search->header, 1);
	if (!is_best_fit(search, &digest, expected->share_scale) &&
	    (difficulty_to_hashes(search->share->difficulty, algorithm->share_scale) < OTHER_SCALE_HASHES_MIN ||
	     !is_best_fit(search, &digest, algorithm->share_scale)))
		return;
	error_set(search->cause, "wrong algorithm: it is a valid %s share, and %s was expected", algorithm->name,
		  expected->name);
	search->diagnoser->last_algorithm = algorithm;
}

static bool try_multipliers(struct error *cause, const struct submitted_share *share, const struct digest *digest)
{
	static const unsigned multipliers[] = {256, 65536};
	double scale = share->job->algorithm->share_scale, difficulty = target_to_difficulty(digest, scale);

	for (size_t i = 0; i < COUNT_OF(multipliers); i++) {
		double easier = share->difficulty / multipliers[i];

		if (difficulty >= easier && difficulty_to_hashes(easier, scale) >= MULTIPLIER_EVIDENCE_HASHES_MIN) {
			error_set(cause, "difficulty multiplier: it meets a target that is %s%u times easier",
				  i ? "" : "up to ", multipliers[i]);
			return true;
		}
	}
	return false;
}

bool diagnose_share(struct share_diagnoser *diagnoser, struct error *cause, const struct submitted_share *share,
		    const struct digest *digest)
{
	struct cause_search search = {
		.diagnoser = diagnoser, .share = share, .header = build_header(share), .cause = cause};

	try_algorithm(&search, diagnoser->last_algorithm);
	bool may_search = !search.has_cause && diagnoser->slow_search_count < SLOW_SEARCHES_MAX;

	diagnoser->slow_search_count += may_search;
	for (size_t i = 0; may_search && i < ALGORITHM_COUNT; i++)
		try_algorithm(&search, algorithms[i]);
	try_byte_orders(&search, digest);
	try_versions(&search);
	if (may_search && !search.has_cause)
		try_unsubmitted_versions(&search);
	return search.has_cause || try_multipliers(cause, share, digest);
}

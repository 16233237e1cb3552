#include "ledger/evidence.h"

#include <math.h>
#include <sys/param.h>

enum { IDS_PER_JOB = 8 };

static_assert(COINBASE_VARIANTS_MAX - IDS_PER_JOB < 0 && sizeof(struct job_record_header) == 24);

/* Never 0. A generation or a run is from one process, in which serials are unique. */
static uint32_t get_job_id(const struct share *share)
{
	return share->job->serial * IDS_PER_JOB + share->payee->variant_index + 1;
}

void init_share_evidence(struct share_evidence *evidence, const struct share *share, double actual_difficulty)
{
	const struct job *job = share->job;
	int level = ilogb(actual_difficulty);

	static_assert(sizeof evidence->solution.extranonce == sizeof share->extranonce);
	evidence->job_id = get_job_id(share);
	memcpy(evidence->solution.extranonce, share->extranonce, sizeof share->extranonce);
	evidence->solution.level = (int8_t)MIN(level, INT8_MAX);
	if (job->commitments.size)
		memcpy(evidence->aux_commitment, share->payee->aux_commitment, AUXPOW_COMMITMENT_SIZE);
}

static void encode_job(struct bytes *frame, const struct share *share)
{
	const struct job *job = share->job;
	const struct coinbase_variant *variant = &job->variants[share->payee->variant_index];
	const char *program = job->algorithm->program ? job->algorithm->program : "";
	const struct {
		const void *data;
		size_t size;
	} parts[JOB_PART_COUNT] = {
		[PART_COINB1] = {job->coinb1.data, job->coinb1.size},
		[PART_COINB2_PREFIX] = {variant->coinb2_prefix.data, variant->coinb2_prefix.size},
		[PART_COINB2_SUFFIX] = {variant->coinb2_suffix.data, variant->coinb2_suffix.size},
		[PART_MERKLE_BRANCH] = {job->merkle_branch, job->merkle_branch_length * sizeof *job->merkle_branch},
		[PART_PROGRAM] = {program, strlen(program)},
	};
	struct job_record_header header = {.extranonce_size = (uint16_t)(job->extranonce1_size + job->extranonce2_size),
					   .has_aux_commitment = job->commitments.size > 0,
					   .has_payee = job->has_payee};
	struct bytes data = {};

	bytes_extend(&data, sizeof header);
	for (size_t i = 0; i < JOB_PART_COUNT; i++) {
		header.part_sizes[i] = (uint32_t)parts[i].size;
		bytes_append(&data, parts[i].data, parts[i].size);
	}
	memcpy(data.data, &header, sizeof header);
	journal_encode_job(frame, &(struct job_record){get_job_id(share), (uint32_t)data.size, data.data});
	bytes_clear(&data);
}

void encode_job_once(struct bytes *frame, struct journaled_jobs *jobs, uint64_t epoch, const struct share *share)
{
	uint32_t id = get_job_id(share);

	if (jobs->epoch != epoch)
		*jobs = (struct journaled_jobs){.epoch = epoch};
	if (jobs->ids[id % JOB_SLOT_COUNT] != id)
		encode_job(frame, share);
	jobs->ids[id % JOB_SLOT_COUNT] = id;
}

bool decode_job_evidence(struct job_evidence *job, const struct job_record *record)
{
	size_t offset = sizeof job->header;

	if (record->size < offset)
		return false;
	memcpy(&job->header, record->data, sizeof job->header);
	for (size_t i = 0; i < JOB_PART_COUNT && offset <= record->size; offset += job->header.part_sizes[i++])
		job->parts[i] = record->data + offset;
	return offset == record->size && job->header.extranonce_size <= EXTRANONCE_MAX;
}

void run_reader_init(struct run_reader *reader, uint64_t first_share, const struct bytes *records)
{
	*reader = (struct run_reader){.number = first_share - 1,
				      .records = {.cursor = records->data, .end = records->data + records->size}};
}

bool run_reader_next(struct run_reader *reader)
{
	enum record_kind kind;

	while ((kind = journal_decode_record(&reader->records)) == RECORD_JOB)
		reader->jobs[reader->records.job.id % JOB_SLOT_COUNT] = reader->records.job;
	if (kind != RECORD_SHARE)
		return false;
	uint32_t job_id = reader->records.share.credit.evidence.job_id;
	const struct job_record *job = &reader->jobs[job_id % JOB_SLOT_COUNT];

	reader->number++;
	reader->job = job_id && job->id == job_id ? job : nullptr;
	return true;
}

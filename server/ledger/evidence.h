/* The evidence of a share: what an audit needs to rebuild its coinbase and merkle root. Converts jobs to job records,
 * and reads runs of shares together with theirs. No I/O; any thread may read a run. */
#ifndef ASSAY_LEDGER_EVIDENCE_H
#define ASSAY_LEDGER_EVIDENCE_H

#include "ledger/journal_record.h"

/* The job of `share` must have a share commitment. */
void init_share_evidence(struct share_evidence *evidence, const struct share *share, double actual_difficulty);

/* The job records that are in effect in the journal. Initialize it with zeros. */
struct journaled_jobs {
	uint64_t epoch;
	uint32_t ids[JOB_SLOT_COUNT];
};

/* Appends the job record of `share` to `frame`, unless one from the same `epoch` is in effect. */
void encode_job_once(struct bytes *frame, struct journaled_jobs *jobs, uint64_t epoch, const struct share *share);

/* The data of a job record is this header, then the parts in order. chain/job.h defines them. It is a stored format. */
enum job_part { PART_COINB1, PART_COINB2_PREFIX, PART_COINB2_SUFFIX, PART_MERKLE_BRANCH, PART_PROGRAM, JOB_PART_COUNT };

struct job_record_header {
	uint32_t part_sizes[JOB_PART_COUNT];
	uint16_t extranonce_size;
	bool has_aux_commitment, has_payee;
};

struct job_evidence {
	struct job_record_header header;
	const uint8_t *parts[JOB_PART_COUNT]; /* borrowed from the record */
};

[[nodiscard]] bool decode_job_evidence(struct job_evidence *job, const struct job_record *record);

struct run_reader {
	uint64_t number;              /* of records.share */
	const struct job_record *job; /* of that share; nullptr if it has no evidence */
	struct record_reader records;
	struct job_record jobs[JOB_SLOT_COUNT];
};

void run_reader_init(struct run_reader *reader, uint64_t first_share, const struct bytes *records); /* borrows them */

/* Advances to the next share. Returns false at the end of the run, or at a corrupt record. */
bool run_reader_next(struct run_reader *reader);

#endif

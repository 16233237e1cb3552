/* The tables `claims`, `sample_group` and `sample`. ledger/store.h and ledger/sample.h state the contracts. A row of
 * the last two that is corrupt reads as absent, which an audit reports as work without evidence. */
#ifndef ASSAY_SQLITE_EVIDENCE_TABLES_H
#define ASSAY_SQLITE_EVIDENCE_TABLES_H

#include "ledger/sample.h"
#include "sqlite/database.h"

[[nodiscard]] bool evidence_read_claims(struct database *database, struct bytes *text, const struct digest *block_id,
					struct error *error);
[[nodiscard]] bool evidence_write_claims(struct database *database, const struct digest *block_id, const uint8_t *text,
					 size_t size, struct error *error);

[[nodiscard]] bool evidence_read_run_expiry(struct database *database, struct run_expiry *expiry, double min_time,
					    int64_t max_bytes, struct error *error);
[[nodiscard]] bool evidence_read_group(struct database *database, struct sample_group *group, uint32_t account_id,
				       struct error *error);
[[nodiscard]] bool evidence_write_samples(struct database *database, const struct sample_batch *batch,
					  struct error *error);

/* These two also work on a read-only connection. */
[[nodiscard]] bool evidence_read_groups(struct database *database, sample_group_fn *visit, void *context,
					struct error *error);
[[nodiscard]] bool evidence_read_sample(struct database *database, struct share_sample *sample, uint64_t min_share,
					struct error *error);

/* Deletes the groups and samples before `min_slice`, in the open transaction. */
void evidence_prune(struct database *database, uint64_t min_slice);

#endif

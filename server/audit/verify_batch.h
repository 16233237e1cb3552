/* The pipeline of `assay verify`: hashes headers in batches and prints the results to standard output in input order.
 * One batch is filled while earlier ones are hashed and the oldest is written on a background thread. Filling,
 * duplicate detection and formatting are each divided among a group of threads.
 *
 * Call from one thread. The pipeline has a private event loop, which runs only inside these functions. */
#ifndef ASSAY_AUDIT_VERIFY_BATCH_H
#define ASSAY_AUDIT_VERIFY_BATCH_H

#include "audit/header_list.h"
#include "audit/verify_line.h"
#include "engine/engine.h"

struct verify_pipeline_params {
	struct verify_session *session; /* borrowed, as is `threads` */
	struct thread_group *threads;
	const struct algorithm *algorithm;
	bool use_program_schedule; /* each header's ntime selects its program */
};

/* With DEVICE_AUTO it waits for the GPUs to start, because they determine the batch size. Returns null on failure. */
[[nodiscard]] struct verify_pipeline *verify_pipeline_create(const struct verify_pipeline_params *params,
							     const struct device_settings *device, struct error *error);
void verify_pipeline_free(struct verify_pipeline *pipeline); /* flushes first; `pipeline` may be null */

/* A position in an array of lists. */
struct list_cursor {
	const struct header_list *list, *end;
	size_t index;
};

/* Copies headers from `cursor`, and advances it, until it is at its end or a batch has been submitted, which may
 * block. */
void verify_pipeline_add(struct verify_pipeline *pipeline, struct list_cursor *cursor);

double verify_pipeline_get_wait_seconds(const struct verify_pipeline *pipeline); /* spent blocked on the engine */

/* Returns when every added header has been printed. */
void verify_pipeline_flush(struct verify_pipeline *pipeline);

/* Flushes, then prints each device's counters as one JSON object on one line. */
void verify_pipeline_print_statistics(struct verify_pipeline *pipeline);

#endif

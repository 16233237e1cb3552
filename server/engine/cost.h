/* Predicts a batch's duration on one device: a linear estimate from an initial measurement, times a correction that
 * is learned per batch size. The correction captures cache sharing, and contention on a GPU that also mines.
 * A value type; not thread-safe. */
#ifndef ASSAY_ENGINE_COST_H
#define ASSAY_ENGINE_COST_H

#include "hashes/scratch.h"

enum { COST_SIZE_CLASSES = 32 };

/* Latency of passing a batch to another thread and back. */
constexpr double THREAD_HANDOFF_SECONDS = 20e-6;

struct cost_model {
	double min_seconds, seconds_per_hash;
	double min_probe_factor;
	struct cost_size_class {
		double correction, last_sample; /* multiples of the linear estimate */
		double probe_factor;            /* limits `correction` while probing, so that the device is selected */
		double idle_seconds;            /* since the device was last selected */
		double idle_factor;             /* probing starts after this many batch durations of idle time */
		unsigned probe_batches;         /* remaining; 0 when not probing */
	} classes[COST_SIZE_CLASSES];           /* indexed by floor(log2(count)) */
};

struct cost_model cost_create_model(double min_seconds, double seconds_per_hash);
struct cost_model cost_create_gpu_model(double min_seconds, double seconds_per_hash);
struct cost_model cost_create_core_model(const struct algorithm *algorithm); /* times cheap algorithms on this thread */

/* Hashes `count` <= 32 headers on this thread three times, and returns the shortest duration in seconds. */
double cost_measure_hashes(struct scratch *scratch, const struct algorithm *algorithm, size_t count);

/* `count` is a batch's header count, at least 1. */
double cost_predict_seconds(const struct cost_model *cost, size_t count);
double cost_record_selection(struct cost_model *cost, size_t count); /* returns cost_predict_seconds() */
void cost_record_duration(struct cost_model *cost, size_t count, double seconds);

/* Records that another device was selected for the batch. After enough idle time the prediction is lowered, so that the
 * device is selected and measured again. */
void cost_record_skip(struct cost_model *cost, size_t count, double selected_device_seconds);

#endif

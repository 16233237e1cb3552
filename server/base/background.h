/* A worker thread for blocking tasks that must not delay the event loop. Tasks run one at a time, in submission order.
 *
 * Event loop thread only. */
#ifndef ASSAY_BASE_BACKGROUND_H
#define ASSAY_BASE_BACKGROUND_H

struct event_base;

struct background *background_create(struct event_base *base);

/* Runs every queued task and its `complete` callback before it returns. `background` may be null. */
void background_free(struct background *background);

/* Calls `run` on the worker thread, then `complete` on the event loop. The caller owns `context`. */
void background_run(struct background *background, void (*run)(void *context), void (*complete)(void *context),
		    void *context);

#endif

/* Runs the ledger's threads one at a time and only on request, so that a seed reproduces a run. The Makefile has the
 * linker wrap the functions with which they start, wait and read the monotonic clock. */
#ifndef ASSAY_TESTS_SCHEDULER_H
#define ASSAY_TESTS_SCHEDULER_H

enum ledger_thread { THREAD_SYNC, THREAD_ROLLUP, THREAD_COUNT };

/* Ends the wait of `thread`, as by a timeout if it has one, and returns when the thread waits again. */
void scheduler_run_thread(enum ledger_thread thread);

void scheduler_advance_time(double seconds);

#endif

/* Most of a recovery's time under ASan is SQLite's small allocations. SQLite is not instrumented, and the other tests
 * check the ledger's use of it for leaks. */
#ifndef ASSAY_TESTS_SQLITE_ALLOCATOR_H
#define ASSAY_TESTS_SQLITE_ALLOCATOR_H

/* Makes SQLite call glibc's allocator directly. Call it before any other SQLite function. */
void use_unchecked_sqlite_allocator(void);

#endif

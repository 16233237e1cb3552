/* Checks the share lines of an audit file on several threads, and adds their work to the members. Each share's coinbase
 * is rebuilt with the commitment to its payee and difficulty. It must give the merkle root of the share's header, whose
 * digest must meet that difficulty and be new. Call from one thread. */
#ifndef ASSAY_AUDIT_SHARE_CHECKER_H
#define ASSAY_AUDIT_SHARE_CHECKER_H

#include "audit/audit_lines.h"

struct thread_group;

/* Borrows `audit` and `threads`, which has thread_count threads with the caller's. */
struct share_checker *share_checker_create(struct audit *audit, struct thread_group *threads, unsigned thread_count);
void share_checker_free(struct share_checker *checker);

/* Takes ownership of `job`, to which the following shares belong. */
void share_checker_set_job(struct share_checker *checker, struct job *job);

/* Borrows `line` until share_checker_flush. */
void share_checker_add(struct share_checker *checker, struct audit_line line, uint64_t line_number);
void share_checker_flush(struct share_checker *checker);

#endif

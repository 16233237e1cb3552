/* Parses the lines of an audit file other than its shares. */
#ifndef ASSAY_AUDIT_AUDIT_LINES_H
#define ASSAY_AUDIT_AUDIT_LINES_H

#include "audit/audit.h"

/* A file has them in this order, except that the payee, job and share lines are interleaved. */
enum audit_line_type {
	LINE_AUDIT,
	LINE_BLOCK,
	LINE_MEMBER,
	LINE_MOVE,
	LINE_SETTLE,
	LINE_PAYEE,
	LINE_JOB,
	LINE_SHARE,
	LINE_END,
	LINE_UNKNOWN,
};

/* Borrowed, without its line ending. A null byte must follow it, at any distance. */
struct audit_line {
	const char *text, *end;
};

enum audit_line_type audit_line_get_type(struct audit_line line);

/* Adds the line, which is of neither a job nor a share, to `audit`. */
[[nodiscard]] bool audit_read_line(struct audit *audit, enum audit_line_type type, struct audit_line line,
				   struct error *error);

/* The caller owns one reference. Returns nullptr unless the job's share commitment is where Assay puts it. */
struct job *audit_read_job(const struct audit *audit, struct audit_line line, struct error *error);

#endif

/* Writes audit files on a thread, one at a time, and delivers each to the event loop through a pipe. The writer waits
 * for the reader, so a file of any size takes bounded memory. Event loop thread only. */
#ifndef ASSAY_HTTP_AUDIT_STREAM_H
#define ASSAY_HTTP_AUDIT_STREAM_H

#include <event2/buffer.h>

#include "pool/pool.h"

struct auditor *auditor_create(struct event_base *base);
void auditor_free(struct auditor *auditor); /* after its streams; waits for the thread */

/* Must drain `part`, which is NULL at the end of the file. A file that cannot be written has no part. */
typedef void audit_part_fn(void *context, struct evbuffer *part);

/* For the block `block_id`, or the current window if that is NULL. Calls `handle_part` once, and once more after each
 * audit_stream_resume. Returns NULL if too many files are pending. */
struct audit_stream *audit_stream_create(struct auditor *auditor, const struct pool *pool,
					 const struct digest *block_id, audit_part_fn *handle_part, void *context);
void audit_stream_resume(struct audit_stream *stream);

/* Whether a file has ended with no part because there is nothing to audit, and not because of a failure. */
bool audit_stream_is_absent(const struct audit_stream *stream);
void audit_stream_free(struct audit_stream *stream); /* at any time; `stream` may be NULL */

#endif

/* Identifies the format of the input of `assay verify`, and parses the formats that consist of headers, on the threads
 * of the input. Memory is constant. Call from one thread. */
#ifndef ASSAY_AUDIT_HEADER_READER_H
#define ASSAY_AUDIT_HEADER_READER_H

#include "audit/header_list.h"
#include "audit/input_window.h"
#include "hashes/algorithm.h"

enum input_format { FORMAT_AUTO, FORMAT_HEX, FORMAT_RAW, FORMAT_JSON, FORMAT_STRATUM };

/* Returns the format of the first line that shows one, never FORMAT_RAW; or FORMAT_AUTO if it needs more input. */
enum input_format detect_input_format(const struct input_window *input);

/* For FORMAT_HEX, FORMAT_RAW or FORMAT_JSON. Borrows `input`. */
struct header_reader *header_reader_create(struct input_window *input, enum input_format format,
					   const struct algorithm *algorithm);
void header_reader_free(struct header_reader *reader);

/* Consumes the complete records of the input. Returns *list_count lists in input order, which are valid until the next
 * call or input_fill. At the end of the input, call it until that is empty. */
const struct header_list *header_reader_parse(struct header_reader *reader, size_t *list_count);

#endif

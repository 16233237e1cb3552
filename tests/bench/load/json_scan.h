/* A minimal in-place JSON scanner, so that the load generator uses less CPU time than the server that it measures.
 *
 * A value is a pointer to its first character in NUL-terminated text. nullptr means absent, and propagates. */
#ifndef ASSAY_BENCH_JSON_SCAN_H
#define ASSAY_BENCH_JSON_SCAN_H

#include <stddef.h>

const char *json_scan_get_member(const char *object, const char *key);
const char *json_scan_get_item(const char *array, int index);
const char *json_scan_get_next_item(const char *item);

bool json_scan_equals(const char *value, const char *string);
double json_scan_get_number(const char *value);                         /* 0 if absent */
void json_scan_copy_string(char *out, size_t size, const char *string); /* stops at the first escape */

#endif

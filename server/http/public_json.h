/* Reduces a document to what a member may see. A new field is hidden until it is listed. Any thread. */
#ifndef ASSAY_HTTP_PUBLIC_JSON_H
#define ASSAY_HTTP_PUBLIC_JSON_H

#include <jansson.h>

/* At any depth, deletes each key that is not in the NULL-terminated `public_keys`, and replaces each URL and IP address
 * in a string. Does nothing if `public_keys` is NULL. Returns `value`. */
json_t *make_json_public(json_t *value, const char *const *public_keys);

bool is_public_key(const char *key, const char *const *keys);

#endif

/* access.addresses as a set of output scripts, so that it matches every spelling of an address. The node resolves the
 * entries in the background, one batch at a time, and an entry's own spelling matches meanwhile. Event loop thread
 * only.
 */
#ifndef ASSAY_POOL_ALLOW_LIST_H
#define ASSAY_POOL_ALLOW_LIST_H

#include "pool/user_name.h"

struct allow_list_params {
	struct event_base *base;
	struct address_cache *cache; /* NULL in a pool without nodes, where only spellings match */
	const struct login_syntax *syntax;
	void (*completed)(void *context); /* never called from inside allow_list_create */
	void *context;
};

/* Copies `addresses`. An empty list allows everyone. */
struct allow_list *allow_list_create(const struct allow_list_params *params, const struct string_list *addresses);
void allow_list_free(struct allow_list *list); /* before its cache; `list` may be NULL */

/* `script` is NULL if it is not known. A false result is final only once the list is complete. */
bool allow_list_contains(const struct allow_list *list, const char *address, const struct script *script);
bool allow_list_is_complete(const struct allow_list *list);

#endif

/* The status of every block found, and what follows from the blocks that are neither rejected nor orphaned: each
 * member's balance, which is the sum of its `carried`, and its position in the payment queue. Neither depends on the
 * order in which blocks are recorded. Balances are in satoshis and sum to 0. No I/O; belongs to one thread. */
#ifndef ASSAY_PAYOUT_BALANCES_H
#define ASSAY_PAYOUT_BALANCES_H

#include "base/types.h"
#include "payout/payment.h"
#include "payout/pplns_window.h"

enum block_status { BLOCK_PENDING, BLOCK_ACCEPTED, BLOCK_REJECTED, BLOCK_ORPHANED, BLOCK_MATURE };
enum { BLOCK_STATUS_COUNT = BLOCK_MATURE + 1 };

const char *block_status_to_string(enum block_status status); /* also the stored format */
bool block_status_is_payable(enum block_status status);       /* whether the block's payments count */

struct balances *balances_create(void);
void balances_free(struct balances *balances); /* `balances` may be nullptr */

/* Adds a block or changes its status. No block returns to BLOCK_PENDING, so that status is ignored for a known
 * `id`, as are `height` and `payments`. `payments` must be all of the block's.
 * The cost depends on this block's payments, not on those of other blocks. */
void balances_record_block(struct balances *balances, const struct digest *id, uint32_t height,
			   enum block_status status, const struct payment *payments, size_t payment_count);

/* Moves `amount` from the balance of one member to another's, outside any block. The receiver's queue_height stays at
 * least `queue_height`. The default payee has an empty address and script. */
void balances_transfer(struct balances *balances, const char *from_address, const struct script *from_script,
		       const char *to_address, const struct script *to_script, int64_t amount, uint32_t queue_height);

bool balances_has_block(const struct balances *balances, const struct digest *id); /* of any status */
uint64_t balances_count_blocks(const struct balances *balances, enum block_status status);

uint64_t balances_get_revision(const struct balances *balances); /* increases when a balance or the queue changes */

/* Returns one weight for each script with a nonzero balance, in script order, with no work. The default payee's has an
 * empty script and no queue_height. The caller frees the array; its pointers are valid while `balances` is. */
struct payee_weight *balances_get_weights(struct balances *balances, size_t *weight_count);

/* The queue_height of `script`, whatever its balance. Linear in the members. */
uint32_t balances_get_queue_height(struct balances *balances, const struct script *script);

#endif

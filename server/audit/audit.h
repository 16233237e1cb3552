/* The state of one audit: what its file claims, what its shares prove, and the findings. docs/audit.md defines the
 * file. Nothing in it is trusted. Work is in share difficulty and amounts are in satoshis.
 *
 * It belongs to one thread, which may lend it to others for reading. */
#ifndef ASSAY_AUDIT_AUDIT_H
#define ASSAY_AUDIT_AUDIT_H

#include "base/string_map.h"
#include "chain/job.h"
#include "payout/member.h"

enum { INPUT_SCRIPT_OFFSET = 42 }; /* in a coinbase: after the version, the input count, the outpoint and the length */

enum member_result {
	MEMBER_AGREES,
	MEMBER_OVERCREDITED,  /* its shares prove less than its credit */
	MEMBER_UNDERCREDITED, /* they prove more */
	MEMBER_UNPROVEN,      /* the file has too little evidence to tell */
	MEMBER_MISPAID,
};

const char *member_result_to_string(enum member_result result);

struct audited_member {
	struct member *key; /* the script, with an empty address */
	double claimed_work;
	work_units recent_work;
	int64_t earned, balance, queue_index;
	int64_t paid; /* by the block's coinbase */

	double threshold; /* only shares of this actual difficulty count, each as at least this much; or 0 */
	uint64_t share_count;
	work_units proven_work;
	uint32_t first_ntime, last_ntime; /* of those shares */

	enum member_result result;
	bool is_claimed; /* it has a member line */
	bool is_unsafe;
	char address[ADDRESS_MAX + 1];
};

/* What shares commit to. Its work is `member`'s, except for that in the slices of its `moves`. */
struct audited_payee {
	const char *address; /* the key of a string_map; owned */
	struct script script;
	bool is_plain;
	struct audited_member *member;
	const struct audited_adjustment **moves; /* oldest first */
	size_t move_count;

	work_units redirected_work; /* under plain names, credited to another address than `address` */
};

struct audited_adjustment {
	bool is_move;
	int64_t time, amount, last_share, last_slice;
	char from_address[ADDRESS_MAX + 1], to_address[ADDRESS_MAX + 1]; /* empty for the default payee */
	struct script from_script, to_script;
	struct audited_member *recipient; /* of the moved work, after later moves; nullptr if none is in the window */
};

struct audited_block {
	struct digest id;
	int64_t height, reward, dust, output_bytes;
	char fee_address[ADDRESS_MAX + 1];
	struct script fee_script;
	struct header header;
	struct bytes coinbase, merkle_branch;
	const struct algorithm *algorithm;

	int64_t fee, other_amount; /* what the coinbase pays besides the members */
};

enum { AUDIT_COIN_MAX = 64, AUDIT_MESSAGES_MAX = 20 };

struct message_list {
	char *messages[AUDIT_MESSAGES_MAX]; /* the first ones */
	uint64_t count;
};

struct audit {
	char coin[AUDIT_COIN_MAX + 1], default_address[ADDRESS_MAX + 1];
	struct script default_script;
	const struct algorithm *algorithm;
	bool is_pplns;
	int64_t decimals, last_share, first_slice;
	double fee_percent, window, window_size, window_work, first_slice_fraction;

	struct audited_block *block; /* nullptr for the current window */
	struct member_map members;
	struct string_map payees[2]; /* by is_plain */
	struct audited_payee **payee_list;
	size_t payee_count, payee_capacity;
	struct audited_adjustment *adjustments;
	size_t adjustment_count, adjustment_capacity;

	uint64_t share_line_count;
	bool has_ended;   /* its last line has been read */
	bool is_complete; /* every line was understood, so the members have results */
	double work_without_evidence;

	struct message_list failures; /* the audit passes if there is none */
};

struct audit *audit_create(void);
void audit_free(struct audit *audit); /* `audit` may be nullptr */

PRINTF_LIKE(2, 3) void audit_add_failure(struct audit *audit, const char *format, ...);

/* Finds or creates the member of `script`. An empty script stands for the default payee. */
struct audited_member *audit_get_member(struct audit *audit, const char *address, const struct script *script);

#endif

/* The known limits of each mining firmware, identified by its user agent. No I/O. */
#ifndef ASSAY_MINING_FIRMWARE_H
#define ASSAY_MINING_FIRMWARE_H

#include <stddef.h>

/* The sizes, in bytes, for which coinbases are built. */
enum {
	COINBASE_SIZE_NERDMINER = 255,
	COINBASE_SIZE_NICEHASH = 500,
	COINBASE_SIZE_DEFAULT = 750, /* an Antminer S19's limit, and so what an unknown miner gets */
	COINBASE_SIZE_S21 = 2250,
	COINBASE_SIZE_WHATSMINER = 6500,
	COINBASE_SIZE_UNLIMITED = 16384,
};

struct firmware {
	const char *user_agent_part;   /* a case-insensitive substring of its user agent */
	const char *name;              /* for messages */
	size_t max_coinbase_size;      /* in bytes; the most that it is known to accept */
	bool truncates_difficulty;     /* to an integer */
	double min_sha256d_difficulty; /* it disconnects from a sha256d pool that sets less */
};

/* Returns a static row, which is a generic one for an unknown user_agent. */
const struct firmware *firmware_find(const char *user_agent);

/* The same for a Stratum V2 channel. min_extranonce_size is what an extended one asks for. */
struct firmware firmware_find_v2(const char *user_agent, bool is_standard_channel, size_t min_extranonce_size);

#endif

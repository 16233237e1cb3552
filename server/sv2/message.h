/* The messages of Stratum V2's mining protocol, in plaintext, for both directions. No I/O; thread-safe.
 *
 * A frame is a header (extension U16, type U8, payload size U24) and a payload. Integers are little-endian on the wire
 * and in host order here. A struct digest is sent as it is stored. */
#ifndef ASSAY_SV2_MESSAGE_H
#define ASSAY_SV2_MESSAGE_H

#include "base/bytes.h"
#include "base/error.h"
#include "base/types.h"

enum { SV2_HEADER_SIZE = 6, SV2_VERSION = 2, SV2_MINING_PROTOCOL = 0 };

/* Each comment lists the members of struct sv2_message that the type has. */
enum sv2_message_type {
	/* protocol, min_version, max_version, flags, host, port, vendor, hardware, firmware, device_id */
	SV2_SETUP_CONNECTION = 0x00,
	SV2_SETUP_CONNECTION_SUCCESS = 0x01, /* max_version (the version in use), flags */
	SV2_SETUP_CONNECTION_ERROR = 0x02,   /* flags (the unsupported ones), code */
	SV2_RECONNECT = 0x04,                /* host, port */
	SV2_OPEN_STANDARD_CHANNEL = 0x10,    /* request_id, user, hashrate, target (the highest acceptable) */
	/* request_id, channel_id, target, extranonce (the prefix), group_id */
	SV2_OPEN_STANDARD_CHANNEL_SUCCESS = 0x11,
	SV2_OPEN_CHANNEL_ERROR = 0x12,    /* request_id, code */
	SV2_OPEN_EXTENDED_CHANNEL = 0x13, /* request_id, user, hashrate, target, extranonce_size (the minimum) */
	/* request_id, channel_id, target, extranonce_size, extranonce (the prefix), group_id (0 if omitted) */
	SV2_OPEN_EXTENDED_CHANNEL_SUCCESS = 0x14,
	SV2_NEW_STANDARD_JOB = 0x15,      /* channel_id, job_id, has_ntime, ntime, version, merkle_root */
	SV2_UPDATE_CHANNEL = 0x16,        /* channel_id, hashrate, target */
	SV2_UPDATE_CHANNEL_ERROR = 0x17,  /* channel_id, code */
	SV2_CLOSE_CHANNEL = 0x18,         /* channel_id, code */
	SV2_SET_EXTRANONCE_PREFIX = 0x19, /* channel_id, extranonce */
	SV2_SUBMIT_STANDARD_SHARE = 0x1a, /* channel_id, sequence, job_id, nonce, ntime, version */
	SV2_SUBMIT_EXTENDED_SHARE = 0x1b, /* channel_id, sequence, job_id, nonce, ntime, version, extranonce */
	SV2_SUBMIT_SUCCESS = 0x1c,        /* channel_id, sequence (the last), accepted_count, difficulty_sum */
	SV2_SUBMIT_ERROR = 0x1d,          /* channel_id, sequence, code */
	/* channel_id, job_id, has_ntime, ntime, version, allows_version_rolling, merkle_path, coinbase_prefix,
	 * coinbase_suffix */
	SV2_NEW_EXTENDED_JOB = 0x1f,
	SV2_SET_NEW_PREVHASH = 0x20,  /* channel_id, job_id, prevhash, ntime, nbits */
	SV2_SET_TARGET = 0x21,        /* channel_id, target */
	SV2_SET_GROUP_CHANNEL = 0x25, /* group_id, channel_ids */

	SV2_UNKNOWN_MESSAGE = 0x100, /* any other type, or any message of an extension; it has no members */
};

/* The `flags` of SV2_SETUP_CONNECTION. */
enum { SV2_REQUIRES_STANDARD_JOBS = 1, SV2_REQUIRES_WORK_SELECTION = 2, SV2_REQUIRES_VERSION_ROLLING = 4 };

/* The `flags` of SV2_SETUP_CONNECTION_SUCCESS. */
enum { SV2_REQUIRES_FIXED_VERSION = 1, SV2_REQUIRES_EXTENDED_CHANNELS = 2 };

/* Borrowed bytes, unaligned. Text is not terminated, and may contain any byte. */
struct sv2_span {
	const void *data;
	size_t size; /* in bytes, also for a sequence */
};

static inline struct sv2_span sv2_span_from_text(const char *text)
{
	return (struct sv2_span){text, strlen(text)};
}

struct sv2_message {
	enum sv2_message_type type;
	uint32_t request_id, channel_id, group_id, flags;
	uint32_t sequence, job_id, nonce, ntime, version, nbits, accepted_count;
	uint64_t difficulty_sum;
	float hashrate; /* hashes per second; any value, including NaN */
	uint16_t min_version, max_version, port, extranonce_size;
	uint8_t protocol;
	bool has_ntime; /* false in a future job, which starts when SV2_SET_NEW_PREVHASH names it */
	bool allows_version_rolling;
	struct digest target, merkle_root, prevhash;
	struct sv2_span extranonce;                                              /* at most 32 bytes */
	struct sv2_span user, code, host, vendor, hardware, firmware, device_id; /* text of at most 255 bytes */
	struct sv2_span merkle_path;                      /* at most 255 struct digest, from the leaves upward */
	struct sv2_span coinbase_prefix, coinbase_suffix; /* at most 65535 bytes */
	struct sv2_span channel_ids;                      /* little-endian 32-bit numbers */
};

static inline size_t sv2_header_get_payload_size(const uint8_t header[SV2_HEADER_SIZE])
{
	return load_le32(header + 2) >> 8;
}

/* Returns the size of the first frame in `text`, or 0 if it is incomplete. It is a frame_fn. */
size_t sv2_find_frame(const char *text, size_t size);

/* Appends a frame: the header and the payload. A span that exceeds its limit is truncated to it. */
void sv2_message_encode(struct bytes *output, const struct sv2_message *message);

/* Sets message->type and the members of that type, and leaves the others unchanged. Its spans point into `frame`,
 * which must be complete. Ignores bytes after the last member, where extensions add theirs. */
[[nodiscard]] bool sv2_message_decode(struct sv2_message *message, const void *frame, struct error *error);

/* Returns the specification's name, such as "SetupConnection". It is static. */
const char *sv2_message_get_name(enum sv2_message_type type);

#endif

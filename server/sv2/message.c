#include "sv2/message.h"

#include <sys/param.h>

#include "base/memory.h"

enum { CHANNEL_BIT = 0x8000, FIELDS_MAX = 10 };

enum field_kind {
	FIELD_END,
	FIELD_NUMBER, /* an integer, a float or a digest: little-endian, of the member's size */
	FIELD_BOOL,
	FIELD_OPTIONAL, /* a number that is present if the previous field, a bool, is true */
	FIELD_TRAILING, /* a number that an older peer omits */
	FIELD_SPAN,     /* a count of `size` bytes, then that many items */
};

struct field {
	enum field_kind kind;
	uint16_t offset; /* in struct sv2_message */
	uint8_t size, item_size;
	uint16_t max_count;
};

struct layout {
	const char *name;
	bool has_channel_bit;
	struct field fields[FIELDS_MAX + 1];
};

/* clang-format off */
#define FIELD(kind, member) {kind, offsetof(struct sv2_message, member), .size = sizeof((struct sv2_message){}.member)}
#define SPAN(member, count_size, item_size, max_count) \
	{FIELD_SPAN, offsetof(struct sv2_message, member), count_size, item_size, max_count}
/* clang-format on */
#define NUMBER(member) FIELD(FIELD_NUMBER, member)
#define TEXT(member) SPAN(member, 1, 1, UINT8_MAX)
#define BLOB(member) SPAN(member, 2, 1, UINT16_MAX)
#define EXTRANONCE SPAN(extranonce, 1, 1, 32)
#define OPEN_FIELDS NUMBER(request_id), TEXT(user), NUMBER(hashrate), NUMBER(target)
#define SHARE_FIELDS NUMBER(channel_id), NUMBER(sequence), NUMBER(job_id), NUMBER(nonce), NUMBER(ntime), NUMBER(version)
#define JOB_FIELDS \
	NUMBER(channel_id), NUMBER(job_id), FIELD(FIELD_BOOL, has_ntime), FIELD(FIELD_OPTIONAL, ntime), NUMBER(version)

/* clang-format off */
static const struct layout layouts[] = {
	[SV2_SETUP_CONNECTION] = {"SetupConnection", false,
		{NUMBER(protocol), NUMBER(min_version), NUMBER(max_version), NUMBER(flags), TEXT(host), NUMBER(port),
		 TEXT(vendor), TEXT(hardware), TEXT(firmware), TEXT(device_id)}},
	[SV2_SETUP_CONNECTION_SUCCESS] = {"SetupConnection.Success", false, {NUMBER(max_version), NUMBER(flags)}},
	[SV2_SETUP_CONNECTION_ERROR] = {"SetupConnection.Error", false, {NUMBER(flags), TEXT(code)}},
	[SV2_RECONNECT] = {"Reconnect", false, {TEXT(host), NUMBER(port)}},
	[SV2_OPEN_STANDARD_CHANNEL] = {"OpenStandardMiningChannel", false, {OPEN_FIELDS}},
	[SV2_OPEN_STANDARD_CHANNEL_SUCCESS] = {"OpenStandardMiningChannel.Success", false,
		{NUMBER(request_id), NUMBER(channel_id), NUMBER(target), EXTRANONCE, NUMBER(group_id)}},
	[SV2_OPEN_CHANNEL_ERROR] = {"OpenMiningChannel.Error", false, {NUMBER(request_id), TEXT(code)}},
	[SV2_OPEN_EXTENDED_CHANNEL] = {"OpenExtendedMiningChannel", false, {OPEN_FIELDS, NUMBER(extranonce_size)}},
	[SV2_OPEN_EXTENDED_CHANNEL_SUCCESS] = {"OpenExtendedMiningChannel.Success", false,
		{NUMBER(request_id), NUMBER(channel_id), NUMBER(target), NUMBER(extranonce_size), EXTRANONCE,
		 FIELD(FIELD_TRAILING, group_id)}},
	[SV2_NEW_STANDARD_JOB] = {"NewMiningJob", true, {JOB_FIELDS, NUMBER(merkle_root)}},
	[SV2_UPDATE_CHANNEL] = {"UpdateChannel", true, {NUMBER(channel_id), NUMBER(hashrate), NUMBER(target)}},
	[SV2_UPDATE_CHANNEL_ERROR] = {"UpdateChannel.Error", true, {NUMBER(channel_id), TEXT(code)}},
	[SV2_CLOSE_CHANNEL] = {"CloseChannel", true, {NUMBER(channel_id), TEXT(code)}},
	[SV2_SET_EXTRANONCE_PREFIX] = {"SetExtranoncePrefix", true, {NUMBER(channel_id), EXTRANONCE}},
	[SV2_SUBMIT_STANDARD_SHARE] = {"SubmitSharesStandard", true, {SHARE_FIELDS}},
	[SV2_SUBMIT_EXTENDED_SHARE] = {"SubmitSharesExtended", true, {SHARE_FIELDS, EXTRANONCE}},
	[SV2_SUBMIT_SUCCESS] = {"SubmitShares.Success", true,
		{NUMBER(channel_id), NUMBER(sequence), NUMBER(accepted_count), NUMBER(difficulty_sum)}},
	[SV2_SUBMIT_ERROR] = {"SubmitShares.Error", true, {NUMBER(channel_id), NUMBER(sequence), TEXT(code)}},
	[SV2_NEW_EXTENDED_JOB] = {"NewExtendedMiningJob", true,
		{JOB_FIELDS, FIELD(FIELD_BOOL, allows_version_rolling),
		 SPAN(merkle_path, 1, sizeof(struct digest), UINT8_MAX), BLOB(coinbase_prefix), BLOB(coinbase_suffix)}},
	[SV2_SET_NEW_PREVHASH] = {"SetNewPrevHash", true,
		{NUMBER(channel_id), NUMBER(job_id), NUMBER(prevhash), NUMBER(ntime), NUMBER(nbits)}},
	[SV2_SET_TARGET] = {"SetTarget", true, {NUMBER(channel_id), NUMBER(target)}},
	[SV2_SET_GROUP_CHANNEL] = {"SetGroupChannel", false,
		{NUMBER(group_id), SPAN(channel_ids, 2, sizeof(uint32_t), UINT16_MAX)}},
};
/* clang-format on */

size_t sv2_find_frame(const char *text, size_t size)
{
	size_t frame_size = SV2_HEADER_SIZE;

	if (size >= frame_size)
		frame_size += sv2_header_get_payload_size((const uint8_t *)text);
	return size >= frame_size ? frame_size : 0;
}

const char *sv2_message_get_name(enum sv2_message_type type)
{
	return type == SV2_UNKNOWN_MESSAGE ? "an unknown message" : layouts[type].name;
}

/* Converts between host and wire order, in either direction. Nearly every value has 4 bytes. */
static void copy_value(void *destination, const void *source, size_t size)
{
	bool is_reversed = BYTE_ORDER == BIG_ENDIAN && size < sizeof(struct digest);

	if (size == sizeof(uint32_t))
		memcpy(destination, &(uint32_t){load_le32(source)}, sizeof(uint32_t));
	else
		for (size_t i = 0; i < size; i++)
			((uint8_t *)destination)[i] = ((const uint8_t *)source)[is_reversed ? size - 1 - i : i];
}

static void encode_span(struct bytes *output, const struct field *field, const struct sv2_span *span)
{
	size_t count = MIN(span->size / field->item_size, field->max_count);

	bytes_append_le(output, count, field->size);
	bytes_append(output, span->data, count * field->item_size);
}

void sv2_message_encode(struct bytes *output, const struct sv2_message *message)
{
	const struct layout *layout = &layouts[message->type];
	size_t start = output->size;

	bytes_append_le(output, layout->has_channel_bit ? CHANNEL_BIT : 0, SV2_HEADER_SIZE);
	for (const struct field *field = layout->fields; field->kind; field++) {
		const void *member = (const char *)message + field->offset;

		if (field->kind == FIELD_SPAN)
			encode_span(output, field, member);
		else if (field->kind != FIELD_OPTIONAL || output->data[output->size - 1])
			copy_value(bytes_extend(output, field->size), member, field->size);
	}
	store_le32(output->data + start + 2, message->type | (uint32_t)(output->size - start - SV2_HEADER_SIZE) << 8);
}

/* Returns the end of the field that starts at `cursor`, or NULL if it is invalid or extends past `end`. */
static const uint8_t *decode_field(void *member, const struct field *field, const uint8_t *cursor, const uint8_t *end)
{
	if ((field->kind == FIELD_OPTIONAL && !(cursor[-1] & 1)) || (field->kind == FIELD_TRAILING && cursor == end)) {
		memset(member, 0, field->size);
		return cursor;
	}
	if (end - cursor < field->size)
		return nullptr;
	if (field->kind == FIELD_SPAN) {
		size_t count = field->size == 1 ? cursor[0] : cursor[0] | (size_t)cursor[1] << 8;
		struct sv2_span *span = member;

		cursor += field->size;
		*span = (struct sv2_span){cursor, count * field->item_size};
		return count <= field->max_count && span->size <= (size_t)(end - cursor) ? cursor + span->size
											 : nullptr;
	}
	if (field->kind == FIELD_BOOL)
		*(bool *)member = *cursor & 1;
	else
		copy_value(member, cursor, field->size);
	return cursor + field->size;
}

bool sv2_message_decode(struct sv2_message *message, const void *frame, struct error *error)
{
	const uint8_t *header = frame, *payload = header + SV2_HEADER_SIZE;
	size_t payload_size = sv2_header_get_payload_size(header);
	bool is_extension = load_le32(header) & (CHANNEL_BIT - 1);
	const uint8_t *cursor = payload, type = header[2];

	message->type = is_extension || type >= COUNT_OF(layouts) || !layouts[type].name ? SV2_UNKNOWN_MESSAGE : type;
	if (message->type == SV2_UNKNOWN_MESSAGE)
		return true;
	for (const struct field *field = layouts[type].fields; field->kind; field++) {
		cursor = decode_field((char *)message + field->offset, field, cursor, payload + payload_size);
		if (!cursor)
			return fail(error, "field %td of %s, a message of %zu bytes, is truncated or too long",
				    field - layouts[type].fields + 1, layouts[type].name, payload_size);
	}
	return true;
}

#include "audit/audit.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

const char *member_result_to_string(enum member_result result)
{
	static const char *const names[] = {[MEMBER_AGREES] = "agrees",
					    [MEMBER_OVERCREDITED] = "overcredited",
					    [MEMBER_UNDERCREDITED] = "undercredited",
					    [MEMBER_UNPROVEN] = "unproven",
					    [MEMBER_MISPAID] = "mispaid"};

	return names[result];
}

struct audit *audit_create(void)
{
	return allocate_array(1, sizeof(struct audit));
}

static void free_member(void *item)
{
	member_unref(((struct audited_member *)item)->key);
	free(item);
}

static void free_payee(void *item)
{
	struct audited_payee *payee = item;

	free((char *)payee->address);
	free((void *)payee->moves);
	free(payee);
}

void audit_free(struct audit *audit)
{
	if (!audit)
		return;
	if (audit->block) {
		bytes_clear(&audit->block->coinbase);
		bytes_clear(&audit->block->merkle_branch);
	}
	member_map_clear(&audit->members, free_member);
	for (size_t i = 0; i < COUNT_OF(audit->payees); i++)
		string_map_clear(&audit->payees[i], free_payee);
	for (size_t i = 0; i < AUDIT_MESSAGES_MAX; i++)
		free(audit->failures.messages[i]);
	free((void *)audit->payee_list);
	free(audit->adjustments);
	free(audit->block);
	free(audit);
}

void audit_add_failure(struct audit *audit, const char *format, ...)
{
	struct error error;
	va_list arguments;

	if (audit->failures.count++ >= AUDIT_MESSAGES_MAX)
		return;
	va_start(arguments, format);
	vsnprintf(error.text, sizeof error.text, format, arguments);
	va_end(arguments);
	audit->failures.messages[audit->failures.count - 1] = format_string("%s", error.text);
}

struct audited_member *audit_get_member(struct audit *audit, const char *address, const struct script *script)
{
	if (!script->size) {
		address = audit->default_address;
		script = &audit->default_script;
	}
	struct audited_member *member = member_map_find(&audit->members, "", script);

	if (member)
		return member;
	member = allocate_array(1, sizeof *member);
	member->key = member_create("", script);
	snprintf(member->address, sizeof member->address, "%s", address);
	member_map_add(&audit->members, member);
	return member;
}

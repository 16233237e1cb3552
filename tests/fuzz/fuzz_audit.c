/* An audit file comes from the party that is being audited. In one that passes, the members' proven work must cover
 * their credit unless it is an estimate. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "audit/audit_file.h"
#include "base/file_io.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_passed_audit(struct audit *audit)
{
	void *const *members = member_map_get_items(&audit->members);

	assert(audit->has_ended && audit->members.count);
	for (size_t i = 0; i < audit->members.count; i++) {
		const struct audited_member *member = members[i];

		assert(member->threshold > 0 || member->claimed_work < units_to_difficulty(member->proven_work) +
									       1e-9 * audit->window_work + 1e-12);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("audit", MFD_CLOEXEC);
	struct input_window input;
	struct error error;
	char path[32];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	if (fd < 0 || !file_write_all(fd, data, size) || !input_open(&input, path, 1, &error))
		abort();
	struct audit *audit = audit_file(&input, &error);

	if (audit && !audit->failures.count)
		check_passed_audit(audit);
	audit_free(audit);
	input_close(&input);
	close(fd);
	return 0;
}

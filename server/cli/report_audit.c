#include "cli/report_audit.h"

#include "ledger/audit_export.h"
#include "sqlite/sqlite_store.h"

bool print_audit_report(const char *settings_path, const char *block_hash, struct error *error)
{
	struct digest block_id;

	if (block_hash && !digest_parse(&block_id, block_hash))
		return fail(error, "--block is \"%.80s\"; expected a block hash of 64 hex digits", block_hash);
	struct settings *settings = settings_load(settings_path, error);
	struct audit_export *export = settings ? audit_export_open(&sqlite_backend, settings,
								   block_hash ? &block_id : nullptr, &(bool){}, error)
					       : nullptr;
	bool ok = export && audit_export_write(export, stdout, error);

	audit_export_close(export);
	settings_free(settings);
	return ok;
}

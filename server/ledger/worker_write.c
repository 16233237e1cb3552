#include "ledger/worker_write.h"

#include "base/memory.h"

struct worker_write {
	struct ledger_request request;
	ledger_save_fn *callback;
	size_t record_count;
	struct worker_record records[];
};

static void replace_strings(struct worker_record *record, const char *(*replace)(const char *text))
{
	const char **strings[] = {&record->name,         &record->aux_addresses, &record->address,
				  &record->peer_address, &record->user_agent,    &record->error_message};

	for (size_t i = 0; i < COUNT_OF(strings); i++)
		if (*strings[i])
			*strings[i] = replace(*strings[i]);
}

static const char *copy_string(const char *text)
{
	return check_allocation(strdup(text));
}

static const char *free_string(const char *text)
{
	free((char *)text);
	return nullptr;
}

static bool execute_worker_write(struct ledger_request *request, struct store *store, struct error *error)
{
	const struct worker_write *write = CONTAINER_OF(request, struct worker_write, request);

	return STORE_CALL(store, write_workers, write->records, write->record_count, error);
}

static void complete_worker_write(struct ledger_request *request, const struct error *error)
{
	struct worker_write *write = CONTAINER_OF(request, struct worker_write, request);

	if (!request->cancelled)
		write->callback(request->context, error);
	for (size_t i = 0; i < write->record_count; i++)
		replace_strings(&write->records[i], free_string);
	free(write);
}

struct ledger_request *submit_worker_write(struct request_queue *queue, const struct worker_record *records,
					   size_t record_count, ledger_save_fn *callback, void *context)
{
	struct worker_write *write = allocate_array(1, sizeof *write + record_count * sizeof *records);

	write->request = (struct ledger_request){.execute = execute_worker_write,
						 .complete = complete_worker_write,
						 .context = context,
						 .is_write = true};
	write->callback = callback;
	write->record_count = record_count;
	for (size_t i = 0; i < record_count; i++) {
		write->records[i] = records[i];
		replace_strings(&write->records[i], copy_string);
	}
	return request_queue_submit(queue, &write->request);
}

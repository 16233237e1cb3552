#include "ledger/aux_writer.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"

enum { WRITE_INTERVAL_SECONDS = 60 };

struct aux_write {
	struct ledger_request request;
	struct payout_chain *chain; /* the queue's thread reads only its name */
	struct chain_checkpoint checkpoint;
	uint64_t revision;
	struct aux_address_record *records;
	size_t record_count, capacity;
};

static bool execute_write(struct ledger_request *request, struct store *store, struct error *error)
{
	const struct aux_write *write = CONTAINER_OF(request, struct aux_write, request);

	return STORE_CALL(store, write_aux_chain, write->chain->name, &write->checkpoint, write->records,
			  write->record_count, error);
}

static void complete_write(struct ledger_request *request, const struct error *error)
{
	struct aux_write *write = CONTAINER_OF(request, struct aux_write, request);
	struct aux_writer *writer = request->context;

	writer->pending_count--;
	if (error) {
		write->chain->is_checkpoint_unsaved = true;
		for (size_t i = 0; i < write->record_count; i++)
			aux_addresses_find(&write->chain->addresses, &write->records[i].member)->is_unsaved = true;
		log_warning_limited(&writer->log_limit, "the members' %s addresses are not stored yet: %s",
				    write->chain->name, error->text);
	} else {
		write->chain->addresses.saved_revision = write->revision;
	}
	free(write->records);
	free(write);
}

static void append_record(struct aux_write *write, const struct aux_address *entry)
{
	RESERVE_ARRAY(write->records, write->capacity, write->record_count + 1);
	struct aux_address_record *record = &write->records[write->record_count++];

	*record = (struct aux_address_record){.member = entry->member->script,
					      .script = entry->payee ? entry->payee->script : (struct script){},
					      .named_work = entry->named_work,
					      .total_work = entry->total_work,
					      .is_confirmed = entry->is_confirmed};
	snprintf(record->address, sizeof record->address, "%s", entry->payee ? entry->payee->address : "");
}

static void write_chain(struct aux_writer *writer, struct request_queue *queue, struct payout_chain *chain)
{
	void *const *entries = member_map_get_items(&chain->addresses.entries);
	struct aux_write *write = allocate_array(1, sizeof *write);

	*write = (struct aux_write){
		.request = {.execute = execute_write, .complete = complete_write, .context = writer, .is_write = true},
		.chain = chain,
		.checkpoint = chain->checkpoint,
		.revision = chain->addresses.revision};
	for (size_t i = 0; i < chain->addresses.entries.count; i++) {
		struct aux_address *entry = entries[i];

		if (entry->is_unsaved)
			append_record(write, entry);
		entry->is_unsaved = false;
	}
	if (!write->record_count && !chain->is_checkpoint_unsaved) {
		chain->addresses.saved_revision = write->revision;
		free(write);
		return;
	}
	chain->is_checkpoint_unsaved = false;
	writer->pending_count++;
	request_queue_submit(queue, &write->request);
}

void aux_writer_flush(struct aux_writer *writer, struct request_queue *queue, bool is_final)
{
	double now = get_monotonic_time();
	bool is_due = is_final || now >= writer->next_write_time;

	if (writer->pending_count) /* so that a blocked store does not accumulate writes */
		return;
	for (struct payout_chain *chain = payouts_get_chain(writer->payouts, nullptr)->next; chain; chain = chain->next)
		if (is_due || chain->is_checkpoint_unsaved ||
		    chain->addresses.saved_revision != chain->addresses.revision)
			write_chain(writer, queue, chain);
	if (is_due)
		writer->next_write_time = now + WRITE_INTERVAL_SECONDS;
}

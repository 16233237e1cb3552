#include "pool/block_spool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/queue.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/descriptor_reserve.h"
#include "base/file_io.h"
#include "base/log.h"
#include "base/task_group.h"
#include "base/timer.h"
#include "node/submission.h"

enum {
	/* The small files come first and are tried first, so that auxiliary blocks do not use up the large ones. */
	SMALL_RESERVE_COUNT = 6,
	SMALL_RESERVE_BYTES = 128 << 10,
	RESERVE_FILE_COUNT = SMALL_RESERVE_COUNT + 2,
	LARGE_RESERVE_BYTES = 10 << 20, /* a 4 MB block in hex, and 10,000 payments */
	RESERVE_FREE_SPACE_DIVISOR = 8, /* the ledger needs a nearly full disk too */
	RESERVE_INTERVAL_SECONDS = 60,
	CLOSE_TIMEOUT_SECONDS = 3,
	SUBMISSION_TIMEOUT_SECONDS = 5,
};

struct block_spool {
	const char *directory;
	struct task_group *tasks;
	bool is_closing;

	double next_reserve_time; /* monotonic */
	bool is_reserving;

	struct bytes unwritten_records; /* one task appends at a time, to keep the order */
	bool is_appending;
	struct log_limit record_log_limit;
};

/* The input and result of one operation. Its thread uses neither `spool` nor the callback. */
struct spool_task {
	struct block_spool *spool;
	char *directory;
	const struct found_block *block;
	struct digest id;
	struct bytes records;
	int error_number;
	block_spool_write_fn *done;
	void *context;
};

static void free_task(void *context)
{
	struct spool_task *task = context;

	bytes_clear(&task->records);
	free(task->directory);
	free(task);
}

/* Copies `prototype`. If no thread can be started, the task completes with EAGAIN before this returns. */
static void start_task(struct block_spool *spool, const struct task_functions *functions, struct spool_task prototype)
{
	struct spool_task *task = allocate_array(1, sizeof *task);

	*task = prototype;
	task->spool = spool;
	task->directory = check_allocation(strdup(spool->directory));
	if (task_group_run(spool->tasks, functions, task))
		return;
	task->error_number = EAGAIN;
	functions->complete(task);
}

static char *format_block_path(const char *directory, const struct digest *id, const char *extension)
{
	return format_string("%s/%s.%s", directory, digest_format(id).text, extension);
}

/* Reserved space. */

static char *format_reserve_path(const char *directory, int index)
{
	return format_string("%s.reserve.%d", directory, index);
}

static void allocate_reserve(const char *directory)
{
	for (int index = 0; index < RESERVE_FILE_COUNT; index++) {
		char *path = format_reserve_path(directory, index);
		int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
		struct statvfs volume;

		free(path);
		if (fd < 0)
			continue;
		uint64_t size = index < SMALL_RESERVE_COUNT ? SMALL_RESERVE_BYTES : LARGE_RESERVE_BYTES;
		uint64_t size_max = fstatvfs(fd, &volume) == 0
					    ? (uint64_t)volume.f_bavail * volume.f_frsize / RESERVE_FREE_SPACE_DIVISOR
					    : size;

		posix_fallocate(fd, 0, (off_t)(size < size_max ? size : size_max));
		close(fd);
	}
}

static void run_reserve_allocation(void *context)
{
	allocate_reserve(((struct spool_task *)context)->directory);
}

static void finish_reserve_allocation(void *context)
{
	((struct spool_task *)context)->spool->is_reserving = false;
	free_task(context);
}

static void run_reserve_removal(void *context)
{
	for (int index = 0; index < RESERVE_FILE_COUNT; index++) {
		char *path = format_reserve_path(((struct spool_task *)context)->directory, index);

		unlink(path);
		free(path);
	}
}

/* Writes into a reserve file, because space that was freed first could go to another writer. The rename claims it. As
 * with file_replace, a complete file that cannot be synced stays at `partial_path`. */
static bool write_into_reserve(const char *directory, const char *path, const char *partial_path, const char *text)
{
	bool is_written = false, is_synced = false;

	for (int index = 0; !is_written && index < RESERVE_FILE_COUNT; index++) {
		char *reserve_path = format_reserve_path(directory, index);

		if (rename(reserve_path, partial_path) == 0) {
			int fd = open(partial_path, O_WRONLY | O_CLOEXEC);

			is_written = fd >= 0 && file_write_all(fd, text, strlen(text)) &&
				     ftruncate(fd, (off_t)strlen(text)) == 0;
			is_synced = is_written && fsync(fd) == 0;
			if (fd >= 0)
				close(fd);
			if (!is_written)
				rename(partial_path, reserve_path);
		}
		free(reserve_path);
	}
	return is_synced && rename(partial_path, path) == 0 && sync_directory(directory);
}

/* Block files. */

/* A .partial file that cannot be synced still survives the process, and the next start loads it. */
static void run_write(void *context)
{
	struct spool_task *task = context;
	char *partial_path = format_block_path(task->directory, &task->block->id, "partial");
	char *path = format_block_path(task->directory, &task->block->id, "block");
	char *text = block_file_format(task->block);

	descriptor_reserve_make_available();
	task->error_number = file_replace(path, partial_path, text, strlen(text), 0666) ? 0 : errno;
	if (task->error_number == ENOENT && create_directories(task->directory)) /* it was deleted while in use */
		task->error_number = file_replace(path, partial_path, text, strlen(text), 0666) ? 0 : errno;
	if ((task->error_number == ENOSPC || task->error_number == EDQUOT) &&
	    write_into_reserve(task->directory, path, partial_path, text))
		task->error_number = 0;
	free(text);
	free(path);
	free(partial_path);
}

static void finish_write(void *context)
{
	struct spool_task *task = context;
	struct error error;

	if (task->error_number)
		error_set(&error, "cannot write %s/%s.block: %s", task->directory, digest_format(&task->block->id).text,
			  strerror(task->error_number));
	task->spool->next_reserve_time = 0;
	task->done(task->context, task->error_number ? &error : nullptr);
	free_task(task);
}

void block_spool_write(struct block_spool *spool, const struct found_block *block, block_spool_write_fn *done,
		       void *context)
{
	static const struct task_functions functions = {run_write, finish_write, free_task};

	start_task(spool, &functions, (struct spool_task){.block = block, .done = done, .context = context});
}

static void run_removal(void *context)
{
	const struct spool_task *task = context;
	char *path = format_block_path(task->directory, &task->id, "block");
	char *partial_path = format_block_path(task->directory, &task->id, "partial");

	unlink(path);
	unlink(partial_path);
	free(path);
	free(partial_path);
}

void block_spool_remove(struct block_spool *spool, const struct digest *id)
{
	static const struct task_functions functions = {run_removal, free_task, free_task};

	start_task(spool, &functions, (struct spool_task){.id = *id});
}

static void run_rejection(void *context)
{
	const struct spool_task *task = context;
	char *path = format_block_path(task->directory, &task->id, "block");
	char *partial_path = format_block_path(task->directory, &task->id, "partial");
	char *rejected_path = format_block_path(task->directory, &task->id, "rejected");

	rename(partial_path, rejected_path);
	rename(path, rejected_path);
	free(path);
	free(partial_path);
	free(rejected_path);
}

void block_spool_mark_rejected(struct block_spool *spool, const struct digest *id)
{
	static const struct task_functions functions = {run_rejection, free_task, free_task};

	start_task(spool, &functions, (struct spool_task){.id = *id});
}

/* The record of found blocks. */

/* A failed write may have left part of a line, so its retry starts with a newline. */
static void run_append(void *context)
{
	struct spool_task *task = context;
	char *path = format_string("%s.jsonl", task->directory), last = '\n';
	int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	bool is_mid_line = fd >= 0 && pread(fd, &last, 1, lseek(fd, 0, SEEK_END) - 1) == 1 && last != '\n';

	if (fd < 0 || (is_mid_line && !file_write_all(fd, "\n", 1)) ||
	    !file_write_all(fd, task->records.data, task->records.size))
		task->error_number = errno;
	if (fd >= 0)
		close(fd);
	free(path);
}

static void start_append(struct block_spool *spool);

static void finish_append(void *context)
{
	struct spool_task *task = context;
	struct block_spool *spool = task->spool;

	spool->is_appending = false;
	if (task->error_number) {
		log_warning_limited(&spool->record_log_limit, "cannot append to %s.jsonl: %s", task->directory,
				    strerror(task->error_number));
		bytes_append(&task->records, spool->unwritten_records.data, spool->unwritten_records.size);
		bytes_clear(&spool->unwritten_records);
		spool->unwritten_records = task->records;
		task->records = (struct bytes){};
	} else {
		start_append(spool);
	}
	free_task(task);
}

static void start_append(struct block_spool *spool)
{
	static const struct task_functions functions = {run_append, finish_append, free_task};
	struct bytes records = spool->unwritten_records;

	if (!records.size || spool->is_appending)
		return;
	spool->is_appending = true;
	spool->unwritten_records = (struct bytes){};
	start_task(spool, &functions, (struct spool_task){.records = records});
}

void block_spool_append_record(struct block_spool *spool, const struct ledger_block *row, const char *address)
{
	json_t *record =
		check_allocation(json_pack("{ss ss sI sf so* so* sI ss}", "hash", digest_format(&row->id).text, "chain",
					   row->chain, "height", (json_int_t)row->height, "time", row->time, "worker",
					   json_string(row->worker), "address", json_string(address), "reward",
					   (json_int_t)row->reward, "status", block_status_to_string(row->status)));
	char *text = check_allocation(json_dumps(record, JSON_COMPACT));

	bytes_append(&spool->unwritten_records, text, strlen(text));
	bytes_append(&spool->unwritten_records, "\n", 1);
	free(text);
	json_decref(record);
	start_append(spool);
}

/* Life cycle. */

struct block_spool *block_spool_create(struct event_base *base, const char *directory)
{
	struct block_spool *spool = allocate_array(1, sizeof *spool);

	spool->directory = directory;
	spool->tasks = task_group_create(base);
	allocate_reserve(directory);
	spool->next_reserve_time = get_monotonic_time() + RESERVE_INTERVAL_SECONDS;
	return spool;
}

void block_spool_tick(struct block_spool *spool)
{
	static const struct task_functions functions = {run_reserve_allocation, finish_reserve_allocation, free_task};

	start_append(spool);
	if (spool->is_reserving || get_monotonic_time() < spool->next_reserve_time)
		return;
	spool->is_reserving = true;
	spool->next_reserve_time = get_monotonic_time() + RESERVE_INTERVAL_SECONDS;
	start_task(spool, &functions, (struct spool_task){});
}

void block_spool_free(struct block_spool *spool)
{
	static const struct task_functions functions = {run_reserve_removal, free_task, free_task};
	double deadline = get_monotonic_time() + CLOSE_TIMEOUT_SECONDS;

	if (!spool)
		return;
	if (task_group_wait(spool->tasks, deadline)) {
		start_task(spool, &functions, (struct spool_task){});
		task_group_wait(spool->tasks, deadline);
	}
	task_group_free(spool->tasks);
	bytes_clear(&spool->unwritten_records);
	free(spool);
}

/* Loading. */

/* A .partial file is left by an exit before the rename, and may be complete. It is removed only if nothing in it is
 * usable, and never replaces a file unless it is intact. */
static void load_file(const char *directory, const char *name, void (*visit)(void *context, struct found_block *block),
		      void *context)
{
	char *path = format_string("%s/%s", directory, name);
	FILE *file = fopen(path, "re");
	struct found_block block = {};

	if (file)
		block_file_read(&block, file);
	if (!file || ferror(file))
		log_error("cannot read %s: %s; the file is kept", path, strerror(errno));
	else if (!block.chain && !block.params && fnmatch("*.partial", name, 0) == 0)
		unlink(path);
	else if (!block.chain)
		log_error("%s has metadata that is damaged or from a newer Assay, so its payments cannot be added to "
			  "the ledger; the file is kept",
			  path);
	else if (!block.params)
		log_error("%s has a damaged block, which cannot be submitted again; the file is kept", path);
	if (block.chain) {
		char *final_path = format_block_path(directory, &block.id, "block");

		if (block.params || access(final_path, F_OK) != 0)
			rename(path, final_path);
		free(final_path);
	}
	if (block.chain || (block.params && !strchr(block.params, ','))) /* only submitblock has one parameter */
		visit(context, &block);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of `params` when `visit` moves it into a list */
	if (file)
		fclose(file);
	found_block_clear(&block);
	free(path);
}

static int is_block_file(const struct dirent *entry)
{
	return fnmatch("*.@(block|partial)", entry->d_name, FNM_EXTMATCH) == 0;
}

bool block_spool_load(const char *directory, void (*visit)(void *context, struct found_block *block), void *context,
		      struct error *error)
{
	struct dirent **entries = nullptr;
	int count = create_directories(directory) ? scandir(directory, &entries, is_block_file, nullptr) : -1;

	for (int i = 0; i < count; i++) {
		load_file(directory, entries[i]->d_name, visit, context);
		free(entries[i]);
	}
	free(entries);
	return (count >= 0 && access(directory, W_OK) == 0) ||
	       fail(error, "cannot store found blocks in %s: %s", directory, strerror(errno));
}

static void log_import_result(void *, const struct error *error)
{
	if (error)
		log_warning("cannot add a spooled block to the ledger: %s", error->text);
}

static void import_file(const char *path, const char *chain, struct ledger *ledger)
{
	FILE *file = fopen(path, "re");
	struct found_block block = {};

	if (!file)
		return;
	block_file_read(&block, file);
	fclose(file);
	if (block.chain && strcmp(block.chain, chain) == 0 &&
	    !balances_has_block(payouts_get_chain_balances(ledger_get_payouts(ledger), chain), &block.id)) {
		struct ledger_block row = found_block_make_row(&block);

		ledger_save_block(ledger, &row, block.payments, block.payment_count, log_import_result, nullptr);
	}
	found_block_clear(&block);
}

void block_spool_import(const char *directory, const char *chain, struct ledger *ledger)
{
	struct dirent **entries = nullptr;
	int count = scandir(directory, &entries, is_block_file, nullptr);

	for (int i = 0; i < count; i++) {
		char *path = format_string("%s/%s", directory, entries[i]->d_name);

		import_file(path, chain, ledger);
		free(path);
		free(entries[i]);
	}
	free(entries);
}

char *block_spool_format_path(const char *data_directory)
{
	return format_string("%s/blocks", data_directory);
}

struct spooled_block {
	SLIST_ENTRY(spooled_block) link;
	char *params;
	struct digest_text id;
	struct rpc *nodes[NODES_MAX];
	struct submission *submission;
};

struct spool_submission {
	struct event_base *base;
	const struct settings *settings;
	SLIST_HEAD(, spooled_block) blocks;
};

static void log_submission_result(void *context, struct rpc *node, enum submission_result result, const char *reason)
{
	const struct spooled_block *block = context;

	log_info("spooled block %s was submitted to %s: %s", block->id.text, rpc_get_url(node),
		 result == SUBMISSION_ACCEPTED ? "accepted" : reason);
}

static void submit_spooled_block(void *context, struct found_block *found)
{
	struct spool_submission *submission = context;
	const struct settings *settings = submission->settings;

	if (!found->params)
		return;
	struct spooled_block *block = allocate_array(1, sizeof *block);
	bool is_parent = !found->chain || strcmp(found->chain, settings->coin->name) == 0;
	size_t node_count = 0;

	for (; is_parent && node_count < settings->node_count; node_count++)
		block->nodes[node_count] = rpc_create(submission->base, &settings->nodes[node_count]);
	for (size_t i = 0; !is_parent && !node_count && i < settings->auxiliary_count; i++)
		if (strcmp(found->chain, settings->auxiliary[i].name) == 0)
			block->nodes[node_count++] = rpc_create(submission->base, &settings->auxiliary[i].node);
	block->id = digest_format(&found->id);
	block->params = found->params;
	found->params = nullptr;
	block->submission = submission_create(
		submission->base, &(struct submission_request){
					  block->nodes, node_count, block->id.text, payload_get_method(block->params),
					  block->params, .handle_result = log_submission_result, .context = block});
	SLIST_INSERT_HEAD(&submission->blocks, block, link);
}

static TIMER_CALLBACK(handle_deadline, has_timed_out)
{
	*(bool *)has_timed_out = true;
}

void submit_spooled_blocks(struct event_base *base, const struct settings *settings, const char *directory)
{
	struct spool_submission submission = {base, settings, {nullptr}};
	bool has_timed_out = false;
	struct event *deadline = timer_create_oneshot(base, handle_deadline, &has_timed_out);

	timer_start(deadline, SUBMISSION_TIMEOUT_SECONDS);
	if (access(directory, F_OK) == 0) /* an unwritable directory is reported only after its blocks are loaded */
		(void)block_spool_load(directory, submit_spooled_block, &submission, &(struct error){""});
	for (struct spooled_block *block = SLIST_FIRST(&submission.blocks), *next; block; block = next) {
		while (!has_timed_out && !submission_is_finished(block->submission))
			event_base_loop(base, EVLOOP_ONCE);
		next = SLIST_NEXT(block, link);
		submission_free(block->submission);
		for (size_t i = 0; i < NODES_MAX; i++)
			rpc_free(block->nodes[i]);
		free(block->params);
		free(block);
	}
	event_free(deadline);
}

#include "ledger/audit_claims.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include "base/memory.h"

enum { HEX_CHUNK_SIZE = 512 };

void write_text_member(FILE *output, const char *key, const char *text, size_t length)
{
	json_t *string = json_stringn(text, length); /* nullptr unless it is UTF-8 */

	fprintf(output, ",\"%s\":", key);
	if (!string || json_dumpf(string, output, JSON_ENCODE_ANY) != 0)
		fputs("\"\"", output);
	json_decref(string);
}

void write_hex_member(FILE *output, const char *key, const void *bytes, size_t size)
{
	char text[2 * HEX_CHUNK_SIZE + 1];

	fprintf(output, ",\"%s\":\"", key);
	for (size_t offset = 0; offset < size; offset += HEX_CHUNK_SIZE) {
		hex_encode(text, (const uint8_t *)bytes + offset, MIN(size - offset, HEX_CHUNK_SIZE));
		fputs(text, output);
	}
	fputc('"', output);
}

void write_payee_members(FILE *output, const char *prefix, const char *address, const struct script *script)
{
	char key[32];

	stpcpy(stpcpy(key, prefix), "address");
	write_text_member(output, key, address, strlen(address));
	stpcpy(stpcpy(key, prefix), "script");
	write_hex_member(output, key, script->bytes, script->size);
}

struct audit_terms get_audit_terms(const struct payout_settings *settings, struct payouts *payouts)
{
	const struct member *default_payee = payouts_get_default_payee(payouts);
	const char *address = default_payee ? default_payee->address : settings->address;
	struct audit_terms terms = {.mode = settings->mode,
				    .fee_percent = settings->fee_percent,
				    .window = settings->window,
				    .boundary = window_get_boundary(payouts_get_window(payouts)),
				    .default_script = default_payee ? default_payee->script : (struct script){}};

	snprintf(terms.default_address, sizeof terms.default_address, "%s", address ? address : "");
	return terms;
}

static void write_terms(FILE *output, const struct coin *coin, const struct audit_terms *terms,
			const struct split_summary *summary)
{
	fputs("{\"type\":\"audit\",\"format\":1", output);
	write_text_member(output, "coin", coin->name, strlen(coin->name));
	write_text_member(output, "algorithm", coin->algorithm->name, strlen(coin->algorithm->name));
	fprintf(output,
		",\"decimals\":%u,\"mode\":\"%s\",\"fee_percent\":%.17g,\"window\":%.17g"
		",\"window_size\":%.17g,\"window_work\":%.17g,\"last_share\":%" PRIu64 ",\"first_slice\":%" PRIu64
		",\"first_slice_fraction\":%.17g",
		coin->decimals, terms->mode == PAYOUT_PPLNS ? "pplns" : "solo", terms->fee_percent, terms->window,
		summary->mark.size, summary->window_work, summary->mark.last_share, terms->boundary.slice,
		terms->boundary.fraction);
	write_payee_members(output, "default_", terms->default_address, &terms->default_script);
	fputs("}\n", output);
}

/* `work` is in share difficulty. For a block, `weight` is from split_copy_weights. */
static void write_member(FILE *output, const struct payee_weight *weight, double work, bool is_block)
{
	fputs("{\"type\":\"member\"", output);
	write_payee_members(output, "", weight->address, weight->script);
	fprintf(output, ",\"work\":%.17g", work);
	if (is_block) {
		fprintf(output, ",\"earned\":%" PRId64 ",\"balance\":%" PRId64 ",\"queue_index\":%" PRIu32,
			(int64_t)weight->work, weight->balance, weight->queue_height);
		write_hex_member(output, "recent_work", &weight->recent_work, sizeof weight->recent_work);
		if (weight->is_unsafe)
			fputs(",\"unsafe\":true", output);
	}
	fputs("}\n", output);
}

static void write_block(FILE *output, const struct coin *coin, const struct block_claims *block)
{
	const struct share *share = block->share;
	const struct job *job = share->job;
	uint8_t coinbase[COINBASE_MAX];
	const uint8_t *end = job_write_coinbase(job, coinbase, share->payee, share->extranonce);

	fprintf(output,
		"{\"type\":\"block\",\"hash\":\"%s\",\"height\":%" PRIu32 ",\"reward\":%" PRId64 ",\"dust\":%" PRId64
		",\"output_bytes\":%zu",
		digest_format(&block->id).text, block->height, block->reward, coin->dust,
		block->split ? block->split->output_bytes : 0);
	if (block->fee->amount)
		write_payee_members(output, "fee_", block->fee->address, &block->fee->script);
	write_hex_member(output, "header", block->header, sizeof *block->header);
	write_hex_member(output, "coinbase", coinbase, (size_t)(end - coinbase));
	write_hex_member(output, "merkle_branch", job->merkle_branch,
			 job->merkle_branch_length * sizeof(struct digest));
	if (job->algorithm->program)
		write_text_member(output, "program", job->algorithm->program, strlen(job->algorithm->program));
	fputs("}\n", output);
}

static int compare_script_with_weight(const void *script, const void *weight)
{
	return compare_scripts(script, ((const struct payee_weight *)weight)->script);
}

static void write_split_members(FILE *output, const struct split_variant *variant)
{
	size_t member_count;
	struct payment *payments = split_variant_copy_payments(variant, &member_count);
	struct payee_weight *weights = split_copy_weights(variant->split);

	for (size_t i = 0; i < member_count; i++)
		write_member(output,
			     bsearch(&payments[i].script, weights, member_count, sizeof *weights,
				     compare_script_with_weight),
			     payments[i].work, true);
	free(weights);
	free(payments);
}

char *format_block_claims(const struct coin *coin, const struct audit_terms *terms, const struct block_claims *block)
{
	const struct payee *finder = block->share->payee;
	char *text;
	size_t size;
	FILE *output = check_allocation(open_memstream(&text, &size));

	write_terms(output, coin, terms,
		    block->split ? split_get_summary(block->split->split) : &(struct split_summary){});
	write_block(output, coin, block);
	if (block->split)
		write_split_members(output, block->split);
	else
		write_member(output,
			     &(struct payee_weight){.work = (work_units)(block->reward - block->fee->amount),
						    .address = finder->address,
						    .script = &finder->script},
			     0, true);
	fclose(output);
	return check_allocation(text);
}

char *format_window_claims(const struct coin *coin, const struct audit_terms *terms, const struct window_mark *mark,
			   const struct payee_weight *weights, size_t weight_count)
{
	char *text;
	size_t size;
	FILE *output = check_allocation(open_memstream(&text, &size));
	work_units work = 0;

	for (size_t i = 0; i < weight_count; i++)
		work += weights[i].work;
	write_terms(output, coin, terms,
		    &(struct split_summary){.mark = *mark, .window_work = units_to_difficulty(work)});
	for (size_t i = 0; i < weight_count; i++)
		write_member(output, &weights[i], units_to_difficulty(weights[i].work), false);
	fclose(output);
	return check_allocation(text);
}

#include "chain/coinbase.h"

#include <assert.h>
#include <sys/param.h>

enum { OP_1 = 0x51 };

static void push_height(struct bytes *script, uint32_t height)
{
	size_t size = 1;

	if (height <= 16) {
		bytes_append_le(script, height ? OP_1 - 1 + height : 0, 1);
		return;
	}
	while ((uint64_t)height >> (8 * size - 1)) /* the top bit of a script number is its sign */
		size++;
	bytes_append_le(script, size, 1);
	bytes_append_le(script, height, size);
}

static void write_coinb1(struct job *job, const struct template *template, const struct coinbase_params *params)
{
	size_t last_push_size = sizeof params->salt + params->extranonce1_size + params->extranonce2_size +
				SHARE_COMMITMENT_SIZE + (params->commitments->size ? AUXPOW_COMMITMENT_SIZE : 0);
	struct bytes script = {};

	push_height(&script, template->height);

	if (*params->tag)
		bytes_append_var_bytes(&script, params->tag, strlen(params->tag));
	bytes_append_le(&script, last_push_size, 1);

	bytes_append_le(&job->coinb1, template->coinbase_version, 4);
	bytes_append_compact_size(&job->coinb1, 1);
	bytes_append(&job->coinb1, &(struct digest){}, sizeof(struct digest));
	bytes_append_le(&job->coinb1, UINT32_MAX, 4);
	bytes_append_compact_size(&job->coinb1, script.size + last_push_size);
	bytes_append(&job->coinb1, script.data, script.size);
	bytes_append_le(&job->coinb1, params->salt, sizeof params->salt);
	bytes_clear(&script);
}

static void write_coinb2(struct coinbase_variant *variant, const struct template *template,
			 const struct coinbase_params *params)
{
	bytes_append_le(&variant->coinb2_prefix, UINT32_MAX - 1, 4);
	bytes_append_compact_size(&variant->coinb2_prefix,
				  params->pays_finder + params->output_count + template->required_output_count);

	if (params->pays_finder)
		bytes_append_le(&variant->coinb2_prefix, (uint64_t)params->finder_amount, 8);
	for (size_t i = 0; i < params->output_count; i++)
		output_serialize(&variant->coinb2_suffix, &params->outputs[i]);
	bytes_append(&variant->coinb2_suffix, template->required_outputs.data, template->required_outputs.size);
	bytes_append_le(&variant->coinb2_suffix, template->height ? template->height - 1 : 0, 4);
	if (template->payload.size)
		bytes_append_var_bytes(&variant->coinb2_suffix, template->payload.data, template->payload.size);
}

static struct job *create_job_with_coinbase(const struct template *template, const struct coinbase_params *params)
{
	struct job *job = job_create();

	job->extranonce1_size = params->extranonce1_size;
	job->extranonce2_size = params->extranonce2_size;
	job->has_payee = params->pays_finder;
	job->has_share_commitment = true;
	bytes_append(&job->commitments, params->commitments->data, params->commitments->size);
	write_coinb1(job, template, params);
	write_coinb2(job->variants, template, params);
	return job;
}

size_t coinbase_get_base_size(const struct template *template, const struct coinbase_params *params)
{
	struct coinbase_params without_finder = *params;

	without_finder.pays_finder = false;
	struct job *job = create_job_with_coinbase(template, &without_finder);
	size_t size = job_get_coinbase_size(job, &(struct payee){});

	job_unref(job);
	return size + 2;
}

static bool is_reward_fully_paid(const struct template *template, const struct coinbase_params *params)
{
	int64_t sum = params->pays_finder ? params->finder_amount : 0;

	for (size_t i = 0; i < params->output_count; i++)
		sum += params->outputs[i].amount;
	return sum == template->reward;
}

static void set_header_fields(struct job *job, const struct template *template, const struct coin *coin, double now)
{
	job->algorithm = template->algorithm;
	job->version = template->version;
	job->version_mask = template->version_mask;
	job->prevhash = template->prevhash;
	job->nbits = template->nbits;
	job->block_target = template->target;
	job->ntime = job->min_ntime = job->max_ntime = template->ntime;
	if (template->algorithm->program) /* ntime selects the hash program, so it must not change */
		return;
	uint64_t age = (uint64_t)(now > template->received_at ? now - template->received_at : 0);
	uint64_t max_ntime = MAX(template->ntime, template->node_time + age + coin->max_future_seconds);

	job->min_ntime = template->min_ntime;
	job->max_ntime = (uint32_t)MIN(max_ntime, template->max_ntime);
	job->ntime = (uint32_t)MIN(template->ntime + age, job->max_ntime);
}

[[nodiscard]] static bool check_last_variant_size(const struct job *job, const struct template *template,
						  struct error *error)
{
	size_t size = job_get_coinbase_size(
		job, &(struct payee){.script.size = PAYEE_SCRIPT_MAX, .variant_index = job->variant_count - 1});

	return (size <= template->max_coinbase_size && size <= COINBASE_MAX - SCRIPT_MAX) ||
	       fail(error,
		    "the coinbase needs %zu bytes and the template allows %zu; make the node build smaller blocks",
		    size, template->max_coinbase_size);
}

struct job *job_create_from_template(const struct template *template, const struct coin *coin,
				     const struct coinbase_params *params, double now, struct error *error)
{
	assert(is_reward_fully_paid(template, params));
	struct job *job = create_job_with_coinbase(template, params);

	if (!check_last_variant_size(job, template, error)) {
		job_unref(job);
		return nullptr;
	}
	set_header_fields(job, template, coin, now);
	job->merkle_branch_length = template->merkle_branch_length;
	memcpy(job->merkle_branch, template->merkle_branch, sizeof job->merkle_branch);
	return job;
}

bool job_add_variant(struct job *job, const struct template *template, const struct coinbase_params *params,
		     size_t size_limit, struct error *error)
{
	assert(is_reward_fully_paid(template, params) && job->variant_count < COINBASE_VARIANTS_MAX);
	struct coinbase_variant *variant = &job->variants[job->variant_count++];

	variant->size_limit = size_limit;
	write_coinb2(variant, template, params);
	return check_last_variant_size(job, template, error);
}

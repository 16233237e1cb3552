#include "cli/settings_reload.h"

#include "base/memory.h"
#include "net/certificates.h"
#include "net/transport.h"

static void load_certificates(struct settings_version *version)
{
	struct settings *settings = version->loaded;
	struct error error;

	for (struct listener_settings *listener = settings->listeners;
	     listener < settings->listeners + settings->listener_count; listener++)
		if (!certificate_load(listener, &error))
			append_unapplied(version->unapplied, "the listener %s is unchanged: %s", listener->listen.text,
					 error.text);
}

static void defer_cookie_reads(struct settings *settings)
{
	for (size_t i = 0; i < settings->node_count; i++)
		settings->nodes[i].defers_cookie_read = true;
	for (size_t i = 0; i < settings->auxiliary_count; i++)
		settings->auxiliary[i].node.defers_cookie_read = true;
}

struct settings_version *settings_version_load(const char *path, unsigned threads, bool is_reload, struct error *error)
{
	struct settings_version *version = allocate_array(1, sizeof *version);

	*version = (struct settings_version){.loaded = settings_load(path, error),
					     .unapplied = check_allocation(json_array()),
					     .is_borrowed = !is_reload};
	if (!version->loaded || (!is_reload && !certificates_load(version->loaded, error))) {
		settings_version_free(version);
		return nullptr;
	}
	if (is_reload) {
		load_certificates(version);
		defer_cookie_reads(version->loaded);
		tls_load_authorities(version->loaded);
	}
	if (threads)
		version->loaded->validator.threads = version->loaded->workers.threads = threads;
	version->effective = *version->loaded;
	return version;
}

void settings_version_free(struct settings_version *version)
{
	for (struct settings_version *previous; version; version = previous) {
		previous = version->previous;
		certificates_free(version->loaded);
		settings_free(version->loaded);
		json_decref(version->unapplied);
		free(version);
	}
}

void settings_version_apply(struct settings_version *version, struct settings_version *current, struct pool *pool)
{
	settings_combine(&version->effective, &current->effective, version->loaded, version->unapplied);
	bool has_changed = !settings_have_same_peers(&version->effective, &current->effective);

	pool_reload(pool, &version->effective, version->loaded, version->unapplied);
	version->previous = current;
	/* A part that could not change still has the previous settings, and one that has changed may have both. */
	version->is_borrowed = has_changed || json_array_size(version->unapplied);
	current->is_borrowed |= version->is_borrowed;
}

void settings_version_trim(struct settings_version *version)
{
	struct settings_version *previous = version->previous;

	if (previous->is_borrowed)
		return;
	version->previous = previous->previous;
	previous->previous = nullptr;
	settings_version_free(previous);
}

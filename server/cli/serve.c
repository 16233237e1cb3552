#include <event2/event.h>
#include <unistd.h>

#include "base/background.h"
#include "base/log.h"
#include "base/memory.h"
#include "cli/admin_server.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/settings_reload.h"
#include "cli/systemd.h"
#include "config/path.h"
#include "http/alert_monitor.h"
#include "http/http.h"
#include "net/certificates.h"
#include "pool/block_spool.h"
#include "pool/pool.h"
#include "sqlite/sqlite_store.h"

static constexpr double REPORT_SECONDS = 60;

struct serve_state {
	struct daemon daemon;
	char *path; /* of the settings; absolute */
	unsigned threads;
	struct settings_version *settings;
	json_t *listener_addresses; /* that have been logged */
	struct ledger *ledger;
	char *block_directory;
	struct alerts *alerts;
	struct alert_monitor *monitor;
	struct admin_server *admin;
	struct http *http, *member_http;
	struct control_server *control;
	struct background *loader; /* reads the files of a reload */
};

struct reload_task {
	struct serve_state *server;
	struct control_client *client;    /* null for SIGHUP */
	struct settings_version *version; /* null if the settings could not be loaded */
	struct error error;
};

static void warn_of_certificate_dates(const struct settings *settings)
{
	struct error error;

	for (size_t i = 0; i < settings->listener_count; i++)
		if (settings->listeners[i].tls_context && !certificate_check_dates(&settings->listeners[i], &error))
			log_warning("%s", error.text);
}

/* Returns an object whose keys are the addresses of the listeners. Logs those that are not keys of `known`. */
static json_t *list_listeners(const struct pool *pool, const json_t *known)
{
	json_t *addresses = check_allocation(json_object());
	struct pool_status status;
	struct listener_status listener;

	pool_get_status(pool, &status);
	for (size_t i = 0; i < status.listener_count; i++) {
		pool_get_listener_status(pool, &listener, i);
		json_object_set_new(addresses, listener.address, json_null());
		if (!json_object_get(known, listener.address))
			log_info("stratum listening on %s%s: %s", listener.address, listener.tls ? " with TLS" : "",
				 listener.url);
	}
	return addresses;
}

static void announce_listeners(struct serve_state *server)
{
	json_t *known = server->listener_addresses;

	server->listener_addresses = list_listeners(server->daemon.pool, known);
	json_decref(known);
	warn_of_certificate_dates(&server->settings->effective);
}

static void apply_settings(struct serve_state *server, struct settings_version *version)
{
	settings_version_apply(version, server->settings, server->daemon.pool);
	server->settings = version;
	alerts_reload(server->alerts, &version->effective);
	http_reload(server->http, &version->effective.http);
	http_reload(server->member_http, &version->effective.http);
	settings_version_trim(version);
	announce_listeners(server);
	size_t unapplied_count = json_array_size(version->unapplied);

	for (size_t i = 0; i < unapplied_count; i++)
		log_warning("%s", json_string_value(json_array_get(version->unapplied, i)));
	log_info("reloaded %s%s", server->path, unapplied_count ? ", except as stated above" : "");
	systemd_notify(unapplied_count ? "STATUS=The last reload was incomplete; see the log" : "STATUS=");
}

static void run_reload(void *context)
{
	struct reload_task *task = context;

	task->version = settings_version_load(task->server->path, task->server->threads, true, &task->error);
}

static void complete_reload(void *context)
{
	struct reload_task *task = context;
	struct serve_state *server = task->server;

	if (task->version && (!server->daemon.stopping || fail(&task->error, "the pool is stopping"))) {
		apply_settings(server, task->version);
		control_reply(task->client, json_pack("{sO}", "unapplied", task->version->unapplied));
	} else {
		log_error("the settings were not reloaded; the previous ones remain in effect: %s", task->error.text);
		systemd_notify("STATUS=The last reload failed; the previous settings remain in effect");
		control_reply_error(task->client, task->error.text);
		settings_version_free(task->version);
	}
	free(task);
}

static void start_reload(struct serve_state *server, struct control_client *client)
{
	struct reload_task *task = allocate_array(1, sizeof *task);

	*task = (struct reload_task){.server = server, .client = client};
	background_run(server->loader, run_reload, complete_reload, task);
}

static void handle_hangup(struct daemon *daemon)
{
	start_reload(CONTAINER_OF(daemon, struct serve_state, daemon), nullptr);
}

/* What `check` needs to tell this pool's ports from another program's. */
static json_t *build_status_reply(const struct serve_state *server)
{
	const struct settings *settings = &server->settings->effective;
	json_t *ports = check_allocation(json_array());

	for (size_t i = 0; i < settings->listener_count; i++)
		json_array_append_new(ports, json_integer(network_get_port(&settings->listeners[i].listen.address)));
	if (server->http)
		json_array_append_new(ports, json_integer(network_get_port(&settings->http.listen.address)));
	if (server->member_http)
		json_array_append_new(ports, json_integer(network_get_port(&settings->members.listen.address)));
	return json_pack("{so so?}", "ports", ports, "settings", json_string(server->path));
}

static void handle_control_request(void *context, const char *name, json_t *request, struct control_client *client)
{
	struct serve_state *server = context;

	if (strcmp(name, "reload") == 0)
		start_reload(server, client);
	else if (strcmp(name, "status") == 0)
		control_reply(client, build_status_reply(server));
	else if (strcmp(name, "admin") == 0)
		admin_server_handle_request(server->admin, request, client);
	else
		control_reply_error(client, "the running pool does not support this request");
}

/* A block found before a restart must reach the node even if the ledger is unusable. The spool of a running pool is
 * left to that pool. */
static void submit_blocks_without_ledger(const struct serve_state *server)
{
	int lock_fd = data_directory_lock(server->settings->effective.data_dir);

	if (lock_fd < 0)
		return;
	submit_spooled_blocks(server->daemon.base, &server->settings->effective, server->block_directory);
	close(lock_fd);
}

[[nodiscard]] static bool open_data_directory(struct serve_state *server, struct error *error)
{
	const struct settings *settings = &server->settings->effective;
	struct pool_identity identity = settings_get_identity(settings, server->path);
	bool is_new = !data_directory_has_ledger(settings->data_dir);

	server->block_directory = block_spool_format_path(settings->data_dir);
	if (data_directory_check_access(settings->data_dir, error))
		server->ledger = ledger_create(&sqlite_backend, settings, error);
	if (!server->ledger) {
		submit_blocks_without_ledger(server);
		return false;
	}
	daemon_log_settings(settings);
	log_info("the ledger is in %s%s", settings->data_dir, is_new ? ", and is new and empty" : "");
	if (!data_directory_claim(settings->data_dir, &identity, error))
		log_warning("%s", error->text);
	server->control =
		control_create(server->daemon.base, settings->data_dir, handle_control_request, server, error);
	if (!server->control)
		log_warning("%s", error->text);
	return true;
}

static bool start_server(struct serve_state *server, struct error *error)
{
	const struct settings *settings = &server->settings->effective;
	struct daemon *daemon = &server->daemon;

	daemon->stopping = true; /* until daemon_start: submit_spooled_blocks runs the loop, with no pool to reload */
	server->loader = background_create(daemon->base);
	if (!open_data_directory(server, error))
		return false;
	server->alerts = alerts_create(daemon->base, settings, error);
	server->admin = server->alerts ? admin_server_create(daemon->base, settings->data_dir, error) : nullptr;
	if (!server->admin) {
		control_free(server->control); /* its requests need a pool */
		server->control = nullptr;
		submit_spooled_blocks(daemon->base, settings, server->block_directory);
		return false;
	}
	if (!daemon_start(daemon, settings,
			  (struct pool_options){.ledger = server->ledger,
						.block_directory = server->block_directory,
						.has_miners = settings->listener_count > 0,
						.report_seconds = REPORT_SECONDS,
						.bans = admin_server_get_bans(server->admin),
						.event_handler = alerts_get_event_handler(server->alerts)},
			  error))
		return false;
	admin_server_set_pool(server->admin, daemon->pool);
	server->monitor = alert_monitor_create(daemon->base, server->alerts, daemon->pool);
	announce_listeners(server);
	if (settings->members.listen.text) {
		server->member_http = http_create_for_members(daemon->base, &settings->members.listen, &settings->http,
							      daemon->pool, error);
		if (!server->member_http)
			return false;
	}
	if (settings->http.enabled)
		server->http = http_create(daemon->base, &settings->http, daemon->pool, error);
	if (!server->http && settings->http.is_default) /* a conflict on the default port must not stop mining */
		log_warning("%s", error->text);
	return server->http || !settings->http.enabled || settings->http.is_default;
}

static bool run_server(struct serve_state *server, struct error *error)
{
	struct event *watchdog = systemd_start_watchdog(server->daemon.base);

	systemd_notify("READY=1");
	bool ok = daemon_run(&server->daemon, error);

	systemd_notify("STOPPING=1");
	if (watchdog)
		event_free(watchdog);
	return ok;
}

static enum exit_status run_serve(const struct arguments *arguments, struct error *error)
{
	struct serve_state server = {.daemon.reload = handle_hangup};

	if (!get_integer_argument(arguments, &server.threads, "threads", 1, THREADS_MAX, error))
		return EXIT_ERROR;
	server.path = path_make_absolute(get_argument(arguments, "config"));
	server.settings = settings_version_load(server.path, server.threads, false, error);
	if (!server.settings) {
		free(server.path);
		return EXIT_ERROR;
	}
	daemon_open(&server.daemon, &server.settings->effective);
	bool ok = start_server(&server, error) && run_server(&server, error);

	http_free(server.http);
	http_free(server.member_http);
	alert_monitor_free(server.monitor);
	if (server.admin)
		admin_server_set_pool(server.admin, nullptr);
	daemon_stop(&server.daemon);
	admin_server_free(server.admin);
	background_free(server.loader);
	control_free(server.control);
	alerts_free(server.alerts);
	daemon_close(&server.daemon);
	ledger_close(server.ledger);
	free(server.block_directory);
	json_decref(server.listener_addresses);
	settings_version_free(server.settings);
	free(server.path);
	return ok ? EXIT_OK : EXIT_ERROR;
}

const struct command command_serve = {
	.name = "serve",
	.summary = "Run the pool, with its own workers if the settings name any",
	.details = "`assay reload` or SIGHUP reloads the settings. SIGTERM or Ctrl-C stops it cleanly.",
	.options = {CONFIG_OPTION,
		    {"threads", 0, "N", "the most CPU threads to hash with (default: one for each core)"}},
	.run = run_serve,
};

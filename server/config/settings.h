/* Validated settings with all defaults applied. docs/settings.md documents each key.
 *
 * A `struct settings` owns everything that it points to, and any thread may read it. Most member names are also the
 * JSON keys. */
#ifndef ASSAY_CONFIG_SETTINGS_H
#define ASSAY_CONFIG_SETTINGS_H

#include <jansson.h>

#include "config/authority_key.h"
#include "config/coin.h"
#include "config/data_directory.h"
#include "config/event_names.h"
#include "config/network.h"

enum { NODES_MAX = 8, AUXILIARY_MAX = 16, UPSTREAMS_MAX = 8, LISTENERS_MAX = 16, ALERTS_MAX = 8 };

/* Either `cookie`, or `user` and `password`, is set. `user` may be empty. */
struct node_settings {
	struct url url;
	char *cookie, *user, *password;
	char *zmq;               /* its hashblock publisher, as tcp://HOST:PORT or ipc://PATH; or null */
	bool defers_cookie_read; /* set by a reload, during which the event loop must not read a file */
};

enum payout_mode { PAYOUT_SOLO, PAYOUT_PPLNS };

struct payout_settings {
	enum payout_mode mode;
	char *address;           /* null only when there are no nodes */
	double window;           /* in network difficulties */
	double fee_percent;      /* paid to fee_address */
	char *fee_address;       /* payout.address unless set */
	unsigned coinbase_bytes; /* caps the size of every coinbase with a PPLNS split */
	char *tag;               /* text for the coinbase script, 20 bytes at most */
};

/* 0 in start, min or max selects the algorithm's default. */
struct difficulty_settings {
	double start, min, max;
	double share_seconds;
};

enum stratum_protocol { PROTOCOL_V1, PROTOCOL_V2, PROTOCOL_COUNT };

struct listener_settings {
	struct endpoint listen;
	enum stratum_protocol protocol;
	struct difficulty_settings difficulty;
	char *tls_certificate, *tls_key; /* both or neither */
	struct ssl_ctx_st *tls_context;  /* null until certificates_load, whose caller frees it */
	struct subnets proxies;          /* only these peers send a PROXY header, and they must */
};

struct access_settings {
	struct subnets allow;         /* loopback and the private networks unless set */
	char *password;               /* or null */
	struct string_list addresses; /* if not empty, only these and payout.address may be paid */
};

struct limit_settings {
	unsigned connections, connections_per_source;
	double login_seconds, idle_seconds, ban_seconds;
	unsigned workers;       /* the maximum number of worker records */
	double no_work_seconds; /* miners are disconnected after this long without a job */
};

enum device_kind { DEVICE_NONE, DEVICE_AUTO, DEVICE_CPU, DEVICE_GPU, DEVICE_OPENCL };

struct tuning_setting {
	char *name;
	unsigned value;
};

struct device_settings {
	enum device_kind kind;         /* DEVICE_NONE only for `workers` */
	unsigned index;                /* for DEVICE_OPENCL */
	unsigned threads;              /* 0: one per CPU */
	unsigned intensity;            /* the GPU duty cycle of a search, in percent; 0 means 100 */
	unsigned memory_mb;            /* the memory limit per GPU; 0: unlimited */
	double rest_seconds;           /* a pause after each block that the local workers find */
	struct tuning_setting *tuning; /* parameters that the autotuner must not change */
	size_t tuning_count;
};

struct http_settings {
	bool enabled;
	bool is_default; /* the file has no "http" key */
	struct endpoint listen;
	char *password;           /* null only on loopback */
	struct string_list hosts; /* additional names to accept in the Host header */
	struct subnets proxies;   /* whose X-Forwarded-For header is trusted, on the members' listener too */
};

struct member_settings {
	struct endpoint listen; /* its `text` is null if there is no such listener */
};

enum alert_format { ALERT_JSON, ALERT_NTFY, ALERT_DISCORD, ALERT_SLACK, ALERT_TELEGRAM };

struct alert_settings {
	struct url url;
	enum alert_format format;
	char *chat_id;         /* for ALERT_TELEGRAM */
	char *token;           /* sent as a bearer token, or null */
	char *user, *password; /* for basic authentication; either may be null */
	unsigned events;       /* bit N selects enum pool_event N */
	unsigned daily_limit;  /* posts in any 24 hours; 0 for no limit */
};

struct ledger_settings {
	double keep_days; /* the retention period of share headers */
	unsigned keep_mb; /* the size limit of the retained headers */
};

struct auxiliary_settings {
	char *name;
	struct node_settings node;
	char *address;
	char *fee_address; /* `address` unless set */
	struct coin *coin; /* the profile; for a chain with none, one whose auxpow.chain_id is 0 */
	unsigned maturity;
};

struct upstream_settings {
	struct url url;
	char *user, *password;
	struct fingerprint fingerprint; /* if set, the only certificate to accept; `url` then has TLS */
	bool is_v2;
	struct authority_key authority_key; /* if is_v2 */
};

struct settings {
	struct coin *coin;
	struct node_settings nodes[NODES_MAX];
	size_t node_count; /* 0 only when there is an upstream */
	struct auxiliary_settings auxiliary[AUXILIARY_MAX];
	size_t auxiliary_count;
	struct upstream_settings upstream[UPSTREAMS_MAX];
	size_t upstream_count;
	struct payout_settings payout;
	struct listener_settings listeners[LISTENERS_MAX];
	size_t listener_count;
	struct access_settings access;
	struct limit_settings limits;
	struct device_settings validator, workers;
	struct http_settings http;
	struct member_settings members;
	struct alert_settings alerts[ALERTS_MAX];
	size_t alert_count;
	double quiet_seconds; /* a worker without a share for this long causes an alert */
	struct ledger_settings ledger;
	char *data_dir;
};

/* Returns null on failure. Relative paths are resolved against the directory of `path`. */
[[nodiscard]] struct settings *settings_load(const char *path, struct error *error);

/* Returns null on failure. Relative paths are relative to the working directory. */
[[nodiscard]] struct settings *settings_from_json(const json_t *root, struct error *error);

void settings_free(struct settings *settings); /* `settings` may be null */

struct pool_identity settings_get_identity(const struct settings *settings, const char *path); /* borrows both */

/* Returns the profile of the pool's own chain or of an auxiliary chain, or null if none is called `name`. */
const struct coin *settings_find_coin(const struct settings *settings, const char *name);

bool node_settings_equal(const struct node_settings *a, const struct node_settings *b);
bool auxiliary_settings_equal(const struct auxiliary_settings *a, const struct auxiliary_settings *b);
bool upstream_settings_equal(const struct upstream_settings *a, const struct upstream_settings *b);

/* Appends the description of a change that a reload could not apply to the JSON array `unapplied`. */
PRINTF_LIKE(2, 3) void append_unapplied(json_t *unapplied, const char *format, ...);

/* Sets `combined` to the reloadable fields of `updated` and the other fields of `running`, and appends each change
 * that requires a restart to `unapplied`. `combined` borrows from both: do not pass it to settings_free. */
void settings_combine(struct settings *combined, const struct settings *running, const struct settings *updated,
		      json_t *unapplied);

/* Whether both have the same nodes, auxiliary chains, upstreams and listening addresses, in the same order. */
bool settings_have_same_peers(const struct settings *a, const struct settings *b);

/* Sets `kind` and `index` from "auto", "cpu", "gpu" or "opencl:N". */
[[nodiscard]] bool device_settings_parse(struct device_settings *device, const char *text, struct error *error);

#endif

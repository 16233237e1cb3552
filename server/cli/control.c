#include "cli/control.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "base/timer.h"

#define SOCKET_NAME "control.sock"

enum { REQUEST_BYTES_MAX = 16384, IO_TIMEOUT_SECONDS = 10, ACCEPT_RETRY_SECONDS = 1 };

struct control_client {
	LIST_ENTRY(control_client) link;
	struct control_server *control;
	struct bufferevent *stream;
};

struct control_server {
	char *path;
	struct evconnlistener *listener;
	struct event *accept_timer;
	LIST_HEAD(, control_client) clients;
	control_handler_fn *handle;
	void *context;
};

/* Calls bind or connect. A socket's path has at most 107 bytes, so the directory is named by a descriptor. */
static bool attach_socket(int fd, const char *data_directory, bool is_server)
{
	int directory_fd = open(data_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const struct sockaddr *name = (const struct sockaddr *)&address;

	if (directory_fd < 0)
		return false;
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, directory_fd);
	int result = is_server ? bind(fd, name, sizeof address) : connect(fd, name, sizeof address);
	int saved_errno = errno;

	close(directory_fd);
	errno = saved_errno;
	return result == 0;
}

/* The server */

static void free_client(struct control_client *client)
{
	LIST_REMOVE(client, link);
	bufferevent_free(client->stream);
	free(client);
}

static void handle_reply_sent(struct bufferevent *, void *client)
{
	free_client(client);
}

static void handle_stream_end(struct bufferevent *, short, void *client)
{
	free_client(client);
}

/* No event occurs between this and the reply, so the client stays valid. */
static void handle_readable(struct bufferevent *stream, void *context)
{
	struct control_client *client = context;
	struct evbuffer *input = bufferevent_get_input(stream);
	char *line = evbuffer_readln(input, nullptr, EVBUFFER_EOL_LF);

	if (!line && evbuffer_get_length(input) < REQUEST_BYTES_MAX)
		return;
	json_t *request = line ? json_loads(line, 0, nullptr) : nullptr;
	const char *name = json_string_value(json_object_get(request, "request"));

	bufferevent_disable(stream, EV_READ);
	if (name)
		client->control->handle(client->control->context, name, request, client);
	else
		control_reply_error(client, "the request is too long, or is not a JSON object with \"request\"");
	json_decref(request);
	free(line);
}

static void accept_client(struct evconnlistener *listener, int fd, struct sockaddr *, int, void *context)
{
	struct control_client *client = allocate_array(1, sizeof *client);
	struct timeval timeout = {.tv_sec = IO_TIMEOUT_SECONDS};

	client->control = context;
	client->stream =
		check_allocation(bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(client->stream, handle_readable, nullptr, handle_stream_end, client);
	bufferevent_set_timeouts(client->stream, &timeout, &timeout);
	bufferevent_enable(client->stream, EV_READ);
	LIST_INSERT_HEAD(&client->control->clients, client, link);
}

/* Without a free descriptor, the listener would stay readable and occupy the loop. */
static void pause_accepting(struct evconnlistener *listener, void *context)
{
	evconnlistener_disable(listener);
	timer_start(((struct control_server *)context)->accept_timer, ACCEPT_RETRY_SECONDS);
}

static TIMER_CALLBACK(resume_accepting, listener)
{
	evconnlistener_enable(listener);
}

struct control_server *control_create(struct event_base *base, const char *data_directory, control_handler_fn *handle,
				      void *context, struct error *error)
{
	struct control_server *control = allocate_array(1, sizeof *control);

	*control = (struct control_server){
		.path = format_string("%s/" SOCKET_NAME, data_directory), .handle = handle, .context = context};
	unlink(control->path); /* a pool that was killed leaves it */
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* Linux creates the file with the mode of the socket. */
	if (fd >= 0 && fchmod(fd, 0600) == 0 && attach_socket(fd, data_directory, true))
		control->listener = evconnlistener_new(base, accept_client, control,
						       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1, fd);
	if (control->listener) {
		control->accept_timer = timer_create_oneshot(base, resume_accepting, control->listener);
		evconnlistener_set_error_cb(control->listener, pause_accepting);
		return control;
	}
	error_set(error, "cannot create %s, which `assay admin` and `assay reload` need: %s", control->path,
		  strerror(errno));
	if (fd >= 0)
		close(fd);
	free(control->path);
	free(control);
	return nullptr;
}

void control_free(struct control_server *control)
{
	if (!control)
		return;
	for (struct control_client *client = LIST_FIRST(&control->clients), *next; client; client = next) {
		struct evbuffer *output = bufferevent_get_output(client->stream);

		next = LIST_NEXT(client, link);
		evbuffer_unfreeze(output, true);
		evbuffer_write(output, bufferevent_getfd(client->stream));
		free_client(client);
	}
	event_free(control->accept_timer);
	evconnlistener_free(control->listener);
	unlink(control->path);
	free(control->path);
	free(control);
}

void control_reply(struct control_client *client, json_t *reply)
{
	if (client) {
		char *text = check_allocation(json_dumps(reply, JSON_COMPACT));

		bufferevent_setcb(client->stream, nullptr, handle_reply_sent, handle_stream_end, client);
		bufferevent_write(client->stream, text, strlen(text));
		free(text);
	}
	json_decref(reply);
}

void control_reply_error(struct control_client *client, const char *message)
{
	struct error escaped;

	text_escape(escaped.text, sizeof escaped.text, message);
	control_reply(client, json_pack("{ss}", "error", escaped.text));
}

/* The client */

static size_t receive_data(void *buffer, size_t capacity, void *fd)
{
	return (size_t)recv(*(int *)fd, buffer, capacity, 0);
}

static json_t *exchange_messages(int fd, const json_t *request)
{
	char *text = check_allocation(json_dumps(request, JSON_COMPACT)), *line = format_string("%s\n", text);
	bool is_sent = send(fd, line, strlen(line), MSG_NOSIGNAL) > 0;

	free(line);
	free(text);
	return is_sent ? json_load_callback(receive_data, &fd, JSON_DISABLE_EOF_CHECK, nullptr) : nullptr;
}

json_t *control_send(const char *data_directory, const json_t *request, double timeout_seconds, struct error *error)
{
	struct timeval timeout = seconds_to_timeval(timeout_seconds);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool is_connected = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
			    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
			    attach_socket(fd, data_directory, false);
	json_t *reply = is_connected ? exchange_messages(fd, request) : nullptr;

	if (is_connected && !reply)
		error_set(error,
			  "the pool on the data_dir %s has stopped, or has not replied in %g s; its log shows whether "
			  "the request took effect",
			  data_directory, timeout_seconds);
	else if (!is_connected && (errno == ENOENT || errno == ECONNREFUSED))
		error_set(error, "no pool is running on the data_dir %s", data_directory);
	else if (!is_connected && errno == EACCES)
		reply = json_pack("{ss}", "error", "permission denied: a pool answers only its own user and root");
	else if (!is_connected)
		error_set(error, "cannot connect to %s/" SOCKET_NAME ": %s", data_directory, strerror(errno));
	if (fd >= 0)
		close(fd);
	return reply;
}

json_t *control_call(const char *data_directory, const char *name, double timeout_seconds, struct error *error)
{
	json_t *request = check_allocation(json_pack("{ss}", "request", name));
	json_t *reply = control_send(data_directory, request, timeout_seconds, error);

	json_decref(request);
	return reply;
}

#include "node/zmq_subscriber.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <zmq.h>

#include "base/timer.h"

#define ZMQ_FUNCTIONS(X) \
	X(ctx_new) X(ctx_term) X(socket) X(close) X(setsockopt) X(getsockopt) X(connect) X(recv) X(strerror)
#define DECLARE(name) typeof(zmq_##name) *(name);
#define LOAD(name) &&(subscriber->zmq.name = (typeof(zmq_##name) *)dlsym(library, "zmq_" #name))

struct zmq_subscriber {
	struct {
		ZMQ_FUNCTIONS(DECLARE)
	} zmq;
	void *zmq_context, *socket;
	struct event *readable;
	void (*notify)(void *context);
	void *context;
};

/* ZMQ_FD is edge-triggered, so each callback must drain the socket. */
static TIMER_CALLBACK(handle_readable, context)
{
	struct zmq_subscriber *subscriber = context;
	bool has_message = false;
	char ignored;

	while (subscriber->zmq.recv(subscriber->socket, &ignored, 1, ZMQ_DONTWAIT) >= 0)
		has_message = true;
	if (has_message)
		subscriber->notify(subscriber->context);
}

static bool set_option(struct zmq_subscriber *subscriber, int option, int value)
{
	return subscriber->zmq.setsockopt(subscriber->socket, option, &value, sizeof value) == 0;
}

static bool subscribe(struct zmq_subscriber *subscriber, int *fd, const char *address)
{
	static const char topic[] = "hashblock";
	int64_t max_message_size = 1024;

	return (subscriber->zmq_context = subscriber->zmq.ctx_new()) &&
	       (subscriber->socket = subscriber->zmq.socket(subscriber->zmq_context, ZMQ_SUB)) &&
	       set_option(subscriber, ZMQ_LINGER, 0) && set_option(subscriber, ZMQ_TCP_KEEPALIVE, 1) &&
	       set_option(subscriber, ZMQ_IPV6, strchr(address, '[') != nullptr) &&
	       subscriber->zmq.setsockopt(subscriber->socket, ZMQ_MAXMSGSIZE, &max_message_size,
					  sizeof max_message_size) == 0 &&
	       subscriber->zmq.setsockopt(subscriber->socket, ZMQ_SUBSCRIBE, topic, sizeof topic - 1) == 0 &&
	       subscriber->zmq.connect(subscriber->socket, address) == 0 &&
	       subscriber->zmq.getsockopt(subscriber->socket, ZMQ_FD, fd, &(size_t){sizeof *fd}) == 0;
}

struct zmq_subscriber *zmq_subscriber_create(struct event_base *base, const char *address,
					     void (*notify)(void *context), void *context, struct error *error)
{
	struct zmq_subscriber *subscriber = allocate_array(1, sizeof *subscriber);
	void *library = dlopen("libzmq.so.5", RTLD_NOW);
	int fd;

	if (!(library ZMQ_FUNCTIONS(LOAD))) {
		error_set(error, "\"zmq\" needs libzmq (%s); install libzmq5, or remove the setting", dlerror());
	} else if (!subscribe(subscriber, &fd, address)) {
		error_set(error, "cannot subscribe to ZMQ at %s (%s); use the value of the node's zmqpubhashblock",
			  address, subscriber->zmq.strerror(errno));
	} else {
		subscriber->notify = notify;
		subscriber->context = context;
		subscriber->readable =
			check_allocation(event_new(base, fd, EV_READ | EV_PERSIST, handle_readable, subscriber));
		event_add(subscriber->readable, nullptr);
		event_active(subscriber->readable, EV_READ, 0);
		return subscriber;
	}
	zmq_subscriber_free(subscriber);
	return nullptr;
}

void zmq_subscriber_free(struct zmq_subscriber *subscriber)
{
	if (!subscriber)
		return;
	if (subscriber->readable)
		event_free(subscriber->readable);
	if (subscriber->socket)
		subscriber->zmq.close(subscriber->socket);
	if (subscriber->zmq_context)
		subscriber->zmq.ctx_term(subscriber->zmq_context);
	free(subscriber);
}

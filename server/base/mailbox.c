#include "base/mailbox.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/timer.h"

struct mailbox {
	pthread_mutex_t lock;
	struct mailbox_message *head, **tail;
	int event_fd;
	struct event *read_event;
};

static TIMER_CALLBACK(deliver_messages, context)
{
	struct mailbox *mailbox = context;
	eventfd_t wakeup_count;

	eventfd_read(mailbox->event_fd, &wakeup_count);
	pthread_mutex_lock(&mailbox->lock);
	struct mailbox_message *message = mailbox->head;

	mailbox->head = nullptr;
	mailbox->tail = &mailbox->head;
	pthread_mutex_unlock(&mailbox->lock);
	for (struct mailbox_message *next; message; message = next) {
		next = message->next;
		message->deliver(message);
	}
}

struct mailbox *mailbox_try_create(struct event_base *base)
{
	int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (event_fd < 0)
		return nullptr;
	struct mailbox *mailbox = allocate_array(1, sizeof *mailbox);

	pthread_mutex_init(&mailbox->lock, nullptr);
	mailbox->tail = &mailbox->head;
	mailbox->event_fd = event_fd;
	mailbox->read_event =
		check_allocation(event_new(base, mailbox->event_fd, EV_READ | EV_PERSIST, deliver_messages, mailbox));
	event_add(mailbox->read_event, nullptr);
	return mailbox;
}

struct mailbox *mailbox_create(struct event_base *base)
{
	struct mailbox *mailbox = mailbox_try_create(base);

	if (!mailbox)
		log_fatal("cannot create an eventfd: %s", strerror(errno));
	return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
	if (!mailbox)
		return;
	while (mailbox->head)
		deliver_messages(mailbox->event_fd, EV_READ, mailbox);
	event_free(mailbox->read_event);
	close(mailbox->event_fd);
	pthread_mutex_destroy(&mailbox->lock);
	free(mailbox);
}

void mailbox_post(struct mailbox *mailbox, struct mailbox_message *message)
{
	message->next = nullptr;
	pthread_mutex_lock(&mailbox->lock);
	bool was_empty = !mailbox->head;

	*mailbox->tail = message;
	mailbox->tail = &message->next;
	pthread_mutex_unlock(&mailbox->lock);
	if (was_empty)
		eventfd_write(mailbox->event_fd, 1);
}

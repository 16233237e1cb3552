/* A FIFO message queue from any thread to the event loop. The sender owns the memory of each message. */
#ifndef ASSAY_BASE_MAILBOX_H
#define ASSAY_BASE_MAILBOX_H

struct event_base;

/* Embed this in the message's struct, and recover that with CONTAINER_OF. */
struct mailbox_message {
	struct mailbox_message *next;
	void (*deliver)(struct mailbox_message *message); /* runs on the event loop; may free `message` */
};

struct mailbox *mailbox_create(struct event_base *base);     /* aborts if no descriptor is available */
struct mailbox *mailbox_try_create(struct event_base *base); /* returns null in that case */

/* Delivers the queued messages, then frees `mailbox`, which may be null. Stop the sending threads first. */
void mailbox_free(struct mailbox *mailbox);

/* Thread-safe. `message` must stay valid until it is delivered. */
void mailbox_post(struct mailbox *mailbox, struct mailbox_message *message);

#endif

/* Completion queues, counters and event queues, and waiting on them. */
#include "client.h"

#include <poll.h>
#include <pthread.h>

void test_formats(void)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};

	for (size_t format = FI_CQ_FORMAT_CONTEXT; format < COUNT(sizes); format++) {
		struct node n = open_node((struct options){.format = format});
		char into[2][3], entries[3 * sizeof(struct fi_cq_tagged_entry)] = {0};

		for (int i = 0; i < 2; i++) {
			OK(fi_trecv(n.ep, into[i], 3, NULL, n.peer, 6, 0, CONTEXT(i + 1)));
			OK(fi_tinjectdata(n.ep, "ab", 3, 5, n.peer, 6));
		}
		OK(fi_cntr_wait(n.received, 2, PATIENCE_MS));
		EQUAL(fi_cq_read(n.rx, entries, 3), 2);
		for (int i = 0; i < 2; i++) {
			struct fi_cq_tagged_entry want = {CONTEXT(i + 1),
							  FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA,
							  3,
							  into[i],
							  5,
							  6};

			OK(memcmp(entries + i * sizes[format], &want, sizes[format]));
			OK(strcmp(into[i], "ab"));
		}
		for (size_t i = 2 * sizes[format]; i < sizeof(entries); i++)
			OK(entries[i]);
		meet();
		close_node(&n);
	}
}

/* Far more completions than the queue's size wait unread, and an error keeps its place. */
void test_backlog(void)
{
	enum {
		MESSAGES = 3000,
		SHORT = 1000
	};
	struct node n = open_node((struct options){0});
	static size_t got[MESSAGES];

	for (size_t i = 0; i < MESSAGES; i++)
		OK(fi_recv(n.ep, &got[i], i == SHORT ? 1 : sizeof(i), NULL, n.peer, CONTEXT(i)));
	for (size_t i = 0; i < MESSAGES; i++)
		OK(fi_inject(n.ep, &i, sizeof(i), n.peer));
	while (fi_cntr_read(n.received) < MESSAGES - 1)
		usleep(100);
	for (size_t i = 0; i < MESSAGES; i++) {
		if (i == SHORT) {
			failure(n.rx, CONTEXT(i), FI_ETRUNC);
			continue;
		}
		completion(n.rx, CONTEXT(i));
		EQUAL(got[i], i);
	}
	stays_empty(n.rx);
	meet();
	close_node(&n);
}

void test_selective(void)
{
	struct node n = open_node((struct options){.bind_flags = FI_SELECTIVE_COMPLETION});
	char into[3];
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;

	OK(fi_recv(n.ep, &into[0], 1, NULL, n.peer, CONTEXT(1)));
	OK(fi_recvmsg(
		n.ep,
		&(struct fi_msg){&(struct iovec){&into[1], 1}, NULL, 1, n.peer, CONTEXT(2), 0},
		FI_COMPLETION));
	OK(fi_recv(n.ep, &into[2], 1, NULL, n.peer, CONTEXT(3)));
	OK(fi_send(n.ep, "a", 1, NULL, n.peer, CONTEXT(4)));
	OK(fi_control(&n.ep->fid, FI_SETOPSFLAG, &flags));
	OK(fi_send(n.ep, "b", 1, NULL, n.peer, CONTEXT(5)));
	OK(fi_inject(n.ep, "cd", 2, n.peer));

	completion(n.tx, CONTEXT(5));
	completion(n.rx, CONTEXT(2));
	failure(n.rx, CONTEXT(3), FI_ETRUNC);
	OK(memcmp(into, "abc", 3));
	OK(fi_cntr_wait(n.sent, 3, PATIENCE_MS));
	EQUAL(fi_cntr_wait(n.received, 3, PATIENCE_MS), -FI_EAVAIL);
	CHECK(fi_cntr_read(n.received) == 2 && fi_cntr_readerr(n.received) == 1);
	EQUAL(fi_cntr_wait(n.received, 3, 10), -FI_ETIMEDOUT);
	stays_empty(n.tx);
	meet();
	close_node(&n);
}

/* Sleeps in poll() until the other process's message makes the descriptor readable. */
static void wake_through(struct node *n, struct fid *fid)
{
	struct pollfd wait = {.events = POLLIN};
	char byte = 0;

	if (!first) {
		OK(fi_recv(n->ep, &byte, 1, NULL, n->peer, CONTEXT(1)));
		OK(fi_control(fid, FI_GETWAIT, &wait.fd));
		fi_cntr_read(n->received);
		OK(fi_trywait(n->fabric, &fid, 1));
		EQUAL(poll(&wait, 1, 0), 0);
	}
	meet();
	if (first) {
		OK(fi_inject(n->ep, "x", 1, n->peer));
	} else {
		EQUAL(poll(&wait, 1, PATIENCE_MS), 1);
		EQUAL(fi_trywait(n->fabric, &fid, 1), -FI_EAGAIN);
		completion(n->rx, CONTEXT(1));
		EQUAL(byte, 'x');
	}
}

static void *signal_soon(void *cq)
{
	usleep(20000);
	OK(fi_cq_signal(cq));
	return NULL;
}

void test_waits(void)
{
	struct node n = open_node((struct options){0});
	struct fi_cq_tagged_entry entry;
	struct fi_eq_entry event = {.data = 42};
	uint32_t kind;
	pthread_t thread;

	wake_through(&n, &n.received->fid);
	wake_through(&n, &n.rx->fid);

	OK(pthread_create(&thread, NULL, signal_soon, n.rx));
	EQUAL(fi_cq_sread(n.rx, &entry, 1, NULL, -1), -FI_EAGAIN);
	OK(pthread_join(thread, NULL));

	EQUAL(fi_eq_sread(n.eq, &kind, &event, sizeof(event), 10, 0), -FI_EAGAIN);
	EQUAL(fi_eq_write(n.eq, FI_NOTIFY, &event, sizeof(event), 0), sizeof(event));
	event.data = 0;
	EQUAL(fi_eq_read(n.eq, &kind, &event, 1, 0), -FI_ETOOSMALL);
	EQUAL(fi_eq_read(n.eq, &kind, &event, sizeof(event), FI_PEEK), sizeof(event));
	EQUAL(fi_eq_sread(n.eq, &kind, &event, sizeof(event), -1, 0), sizeof(event));
	CHECK(kind == FI_NOTIFY && event.data == 42);
	EQUAL(fi_eq_read(n.eq, &kind, &event, sizeof(event), 0), -FI_EAGAIN);
	meet();
	close_node(&n);
}

enum {
	THREADS = 4,
	EACH = 1000
};

static struct node shared;
static uint64_t values[THREADS][EACH];
static unsigned times_reported[THREADS * EACH];

/* Each thread has a tag of its own, but reads whichever completions come. */
static void *post_and_read(void *tag)
{
	uint64_t *mine = values[(uintptr_t)tag];

	for (uint64_t i = 0; i < EACH; i++) {
		OK(fi_trecv(shared.ep, &mine[i], 8, NULL, shared.peer, (uintptr_t)tag, 0,
			    &mine[i]));
		OK(fi_tinject(shared.ep, &i, 8, shared.peer, (uintptr_t)tag));
	}
	for (int i = 0; i < EACH; i++) {
		struct fi_cq_tagged_entry entry;

		EQUAL(fi_cq_sread(shared.rx, &entry, 1, NULL, PATIENCE_MS), 1);

		size_t index = (uint64_t *)entry.op_context - values[0];

		CHECK(entry.tag == index / EACH && *(uint64_t *)entry.op_context == index % EACH);
		OK(__atomic_fetch_add(&times_reported[index], 1, __ATOMIC_RELAXED));
	}
	OK(fi_cntr_wait(shared.received, THREADS * EACH, PATIENCE_MS));
	return NULL;
}

void test_threads(void)
{
	pthread_t threads[THREADS];

	shared = open_node((struct options){.thread_safe = true});
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, post_and_read, CONTEXT(i)));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
	stays_empty(shared.rx);
	meet();
	close_node(&shared);
}

/* Two-sided messages. The first process sends, and the second receives. */
#include "client.h"

#include <signal.h>
#include <sys/wait.h>

static void cut_in_three(struct iovec iov[3], uint8_t *bytes, size_t length, size_t share)
{
	iov[0] = (struct iovec){bytes, length / share};
	iov[1] = (struct iovec){NULL, 0};
	iov[2] = (struct iovec){bytes + length / share, length - length / share};
}

static void one_size(struct node *n, size_t length, bool tagged, bool early)
{
	uint64_t kind = tagged ? FI_TAGGED : FI_MSG, tag = ~(uint64_t)length;
	uint8_t *bytes = patterned(length, first ? length : 0);
	struct iovec iov[3];
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	cut_in_three(iov, bytes, length, first ? 3 : 2);
	if (first != early)
		meet();
	if (first && tagged)
		OK(fi_tsendmsg(n->ep,
			       &(struct fi_msg_tagged){iov, NULL, 3, n->peer, tag, 0, bytes, tag},
			       FI_REMOTE_CQ_DATA));
	else if (first)
		OK(fi_sendv(n->ep, iov, NULL, 3, n->peer, bytes));
	else if (tagged)
		OK(fi_trecvv(n->ep, iov, NULL, 3, n->peer, tag, 0, bytes));
	else
		OK(fi_recv(n->ep, bytes, length, NULL, FI_ADDR_UNSPEC, bytes));
	if (first == early)
		meet();

	if (first) {
		EQUAL(completion(n->tx, bytes).flags, kind | FI_SEND);
	} else {
		EQUAL(fi_cq_sreadfrom(n->rx, &entry, 1, &source, NULL, PATIENCE_MS), 1);
		CHECK(entry.op_context == bytes && has_pattern(bytes, length, length));
		EQUAL(entry.flags, kind | FI_RECV | (tagged ? FI_REMOTE_CQ_DATA : 0));
		EQUAL(entry.len, length);
		EQUAL(source, n->peer);
		CHECK(!tagged || (entry.tag == tag && entry.data == tag));
	}
	free(bytes);
}

void test_sizes(void)
{
	static const size_t sizes[] = {0, 1, 8, 4000, 4097, 8192, 8193, 70000, 3 * LARGE + 5};
	struct node n = open_node((struct options){.av_type = FI_AV_MAP});

	for (size_t i = 0; i < 4 * COUNT(sizes); i++)
		one_size(&n, sizes[i / 4], i & 1, i & 2);

	size_t most = n.info->tx_attr->inject_size;
	uint8_t *bytes = patterned(most + 1, first);

	if (first) {
		EQUAL(fi_inject(n.ep, bytes, most + 1, n.peer), -FI_EMSGSIZE);
		OK(fi_injectdata(n.ep, bytes, most, 77, n.peer));
		memset(bytes, 0, most);
		OK(fi_cntr_wait(n.sent, 4 * COUNT(sizes) + 1, PATIENCE_MS));
		stays_empty(n.tx);
	} else {
		OK(fi_recv(n.ep, bytes, most, NULL, n.peer, CONTEXT(1)));
		EQUAL(completion(n.rx, CONTEXT(1)).data, 77);
		CHECK(has_pattern(bytes, most, 1));
	}
	meet();
	close_node(&n);
}

void test_truncation(void)
{
	struct node n = open_node((struct options){0});

	for (size_t length = 100; length <= LARGE; length *= 100) {
		uint8_t *bytes = patterned(length, first);
		size_t room = length / 2;

		if (first) {
			OK(fi_tsenddata(n.ep, bytes, length, NULL, 9, n.peer, 5, CONTEXT(1)));
			completion(n.tx, CONTEXT(1));
			continue;
		}
		OK(fi_trecv(n.ep, bytes, room, NULL, n.peer, 0, ~0ULL, CONTEXT(2)));

		struct fi_cq_err_entry error = failure(n.rx, CONTEXT(2), FI_ETRUNC);

		CHECK(error.len == room && error.olen == length - room);
		CHECK(error.tag == 5 && error.data == 9);
		CHECK(has_pattern(bytes, room, 1) &&
		      has_pattern(bytes + room, length - room, room));
	}
	EQUAL(fi_cntr_readerr(n.received), first ? 0 : 3);
	meet();
	close_node(&n);
}

void test_matching(void)
{
	struct node n = open_node((struct options){0});
	int got[4] = {0};

	if (!first) {
		OK(fi_trecv(n.ep, &got[0], 4, NULL, n.self, 0, ~0ULL, CONTEXT(10)));
		OK(fi_trecv(n.ep, &got[1], 4, NULL, n.peer, 0x200, 0xff, CONTEXT(11)));
		OK(fi_trecv(n.ep, &got[2], 4, NULL, FI_ADDR_UNSPEC, 0x100, 0, CONTEXT(12)));
		OK(fi_trecv(n.ep, &got[3], 4, NULL, FI_ADDR_UNSPEC, 0x100, 0, CONTEXT(13)));
		OK(fi_cancel(&n.ep->fid, CONTEXT(12)));
		failure(n.rx, CONTEXT(12), FI_ECANCELED);
		OK(fi_cancel(&n.ep->fid, CONTEXT(99)));
	}
	meet();
	if (first) {
		OK(fi_inject(n.ep, &(int){7}, 4, n.peer));
		OK(fi_tinject(n.ep, &(int){1}, 4, n.peer, 0x100));
		OK(fi_tinject(n.ep, &(int){2}, 4, n.peer, 0x2ab));
	} else {
		completion(n.rx, CONTEXT(13));
		EQUAL(completion(n.rx, CONTEXT(11)).tag, 0x2ab);
		stays_empty(n.rx);
		OK(fi_tinject(n.ep, &(int){3}, 4, n.self, 0x300));
		completion(n.rx, CONTEXT(10));
		CHECK(got[0] == 3 && got[1] == 2 && got[2] == 0 && got[3] == 1);
		OK(fi_recv(n.ep, got, 4, NULL, n.peer, CONTEXT(14)));
		completion(n.rx, CONTEXT(14));
		EQUAL(got[0], 7);

		/* An address that was inserted twice stays a source until both are removed. */
		char name[64];
		fi_addr_t twin, source;
		struct fi_cq_tagged_entry entry;

		OK(fi_getname(&n.ep->fid, name, &(size_t){sizeof(name)}));
		EQUAL(fi_av_insert(n.av, name, 1, &twin, 0, NULL), 1);
		OK(fi_av_remove(n.av, &n.self, 1, 0));
		OK(fi_recv(n.ep, NULL, 0, NULL, twin, NULL));
		OK(fi_inject(n.ep, NULL, 0, twin));
		EQUAL(fi_cq_sreadfrom(n.rx, &entry, 1, &source, NULL, PATIENCE_MS), 1);
		EQUAL(source, twin);
	}
	meet();
	close_node(&n);
}

static void probe(struct node *n, uint64_t tag, uint64_t flags, struct fi_context *context,
		  void *into)
{
	struct iovec iov = {into, LARGE};

	OK(fi_trecvmsg(
		n->ep,
		&(struct fi_msg_tagged){&iov, NULL, into != NULL, n->peer, tag, 0, context, 0},
		flags));
}

void test_probes(void)
{
	struct node n = open_node((struct options){0});
	uint8_t *bytes = patterned(LARGE, first);
	struct fi_context held, unused;

	if (first) {
		for (int tag = 1; tag <= 3; tag++)
			OK(fi_tsenddata(n.ep, bytes, LARGE, NULL, 40 + tag, n.peer, tag, NULL));
		OK(fi_tinject(n.ep, NULL, 0, n.peer, 4));
		OK(fi_cntr_wait(n.sent, 4, PATIENCE_MS));
	} else {
		OK(fi_trecv(n.ep, NULL, 0, NULL, n.peer, 4, 0, CONTEXT(4)));
		completion(n.rx, CONTEXT(4));

		probe(&n, 1, FI_PEEK, &unused, NULL);

		struct fi_cq_tagged_entry seen = completion(n.rx, &unused);

		CHECK(seen.len == LARGE && seen.tag == 1 && seen.data == 41);
		probe(&n, 1, FI_PEEK | FI_CLAIM, &held, NULL);
		completion(n.rx, &held);
		probe(&n, 1, FI_PEEK, &unused, NULL);
		failure(n.rx, &unused, FI_ENOMSG);
		probe(&n, 1, FI_CLAIM, &held, bytes);
		EQUAL(completion(n.rx, &held).data, 41);
		CHECK(has_pattern(bytes, LARGE, 1));

		probe(&n, 2, FI_PEEK | FI_DISCARD, &unused, NULL);
		completion(n.rx, &unused);
		probe(&n, 3, FI_PEEK | FI_CLAIM, &held, NULL);
		completion(n.rx, &held);
		probe(&n, 3, FI_CLAIM | FI_DISCARD, &held, NULL);
		completion(n.rx, &held);
		for (int tag = 2; tag <= 3; tag++) {
			probe(&n, tag, FI_PEEK, &unused, NULL);
			failure(n.rx, &unused, FI_ENOMSG);
		}
	}
	meet();
	close_node(&n);
}

void test_multi_receive(void)
{
	enum {
		MESSAGES = 40,
		LENGTH = 1000,
		ROOM = 10 * LENGTH + 500
	};
	struct node n = open_node((struct options){0});
	size_t least = LENGTH, got = 0;

	OK(fi_setopt(&n.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof(least)));
	for (unsigned i = 0; first && i < MESSAGES; i++)
		OK(fi_inject(n.ep, patterned(LENGTH, i), LENGTH, n.peer));
	while (!first && got < MESSAGES) {
		uint8_t *buffer = malloc(ROOM);
		struct fi_cq_tagged_entry entry;

		OK(fi_recvmsg(
			n.ep,
			&(struct fi_msg){&(struct iovec){buffer, ROOM}, NULL, 1, n.peer, buffer, 0},
			FI_MULTI_RECV));
		do {
			entry = completion(n.rx, buffer);
			if (entry.flags & FI_RECV) {
				CHECK(entry.len == LENGTH &&
				      entry.buf == buffer + got % 10 * LENGTH);
				CHECK(has_pattern(entry.buf, LENGTH, got++));
			}
		} while (!(entry.flags & FI_MULTI_RECV));
		EQUAL(got % 10, 0);
		free(buffer);
	}
	meet();
	close_node(&n);
}

static void send_with(struct node *n, uint64_t tag, uint64_t flags)
{
	static char byte;

	OK(fi_tsendmsg(n->ep,
		       &(struct fi_msg_tagged){&(struct iovec){&byte, 1}, NULL, 1, n->peer, tag, 0,
					       CONTEXT(tag), 0},
		       flags));
}

void test_completion_levels(void)
{
	struct node n = open_node((struct options){0});
	char byte;
	int status;

	if (first) {
		send_with(&n, 1, FI_DELIVERY_COMPLETE);
		completion(n.tx, CONTEXT(1));

		/* A stopped receiver holds up only the sender that asked to wait for it. */
		OK(kill(other, SIGSTOP));
		EQUAL(waitpid(other, &status, WUNTRACED), other);
		send_with(&n, 2, 0);
		completion(n.tx, CONTEXT(2));
		send_with(&n, 3, FI_DELIVERY_COMPLETE);
		stays_empty(n.tx);
		OK(kill(other, SIGCONT));
		completion(n.tx, CONTEXT(3));

		send_with(&n, 4, FI_MATCH_COMPLETE);
		stays_empty(n.tx);
	}
	meet();
	if (first) {
		completion(n.tx, CONTEXT(4));
	} else {
		OK(fi_trecv(n.ep, &byte, 1, NULL, n.peer, 4, 0, CONTEXT(4)));
		/* With automatic progress, the receive works while this process blocks elsewhere.
		 */
		if (n.info->domain_attr->data_progress == FI_PROGRESS_MANUAL)
			completion(n.rx, CONTEXT(4));
	}
	meet();
	close_node(&n);
}

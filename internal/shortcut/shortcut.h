/*
 * The empty poll and the shortest send, without a call into Go. Both run under the endpoint's lock,
 * on state that Go owns, and only while Go says that they may. shortcut.go mirrors the structures.
 *
 * Each returns false if it has done nothing, and the caller then takes the way through Go.
 */
#ifndef ODL_SHORTCUT_H
#define ODL_SHORTCUT_H

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ODL_SHORTCUT_INBOXES 32
#define ODL_SHORTCUT_BYTES 1024

struct odl_shortcut_endpoint {
	/* Bit 0 says that it is locked. The rest counts the threads that wait. */
	uint32_t lock;
	/* Each poll sets it, and the progress thread clears it. */
	uint32_t polled;
	/* Go must hear of each send. */
	uint32_t watches_calls;
	/* How many more polls may be answered here. Go clears it whenever it takes the lock. */
	uint32_t polls;
	uint64_t inbox_count;
	/* An inbox has a frame when *stamp is next. */
	struct odl_shortcut_inbox {
		const uint32_t *stamp;
		uint32_t next;
	} inboxes[ODL_SHORTCUT_INBOXES];
};

/* The pointers lead to the very words that Go's own send changes. */
struct odl_shortcut_peer {
	struct odl_shortcut_endpoint *endpoint;
	/* A message would be the next frame, on a link that loses none. The rest is then valid. */
	uint32_t is_open;
	/* The header's constant fields. */
	uint32_t to, from, epoch;
	uint32_t *seq, *credit;
	const uint32_t *ack;
	int64_t *acks_owed;
	uint64_t *tx_frames, *tx_bytes;
	/* The ring. known_consumed is the sender's copy of consumed. */
	uint8_t *slots;
	uint32_t mask;
	int32_t doorbell;
	uint32_t *position, *known_consumed, *wake;
	const uint32_t *consumed;
};

/* The start of an Eager frame, as in docs/internals/protocol.md. */
struct odl_eager_frame {
	uint8_t link_version, kind;
	uint16_t frame_length;
	uint32_t to, from, stamp, epoch, seq, ack, sack;
	uint32_t flags, length;
	uint64_t tag, data;
	uint8_t payload[];
};

enum {
	ODL_EAGER_TAGGED = 1,
	ODL_EAGER_HAS_DATA = 2
};

static inline bool odl_shortcut_lock(struct odl_shortcut_endpoint *e)
{
	uint32_t free = 0;

	return __atomic_compare_exchange_n(&e->lock, &free, 1, false, __ATOMIC_ACQUIRE,
					   __ATOMIC_RELAXED);
}

static inline void odl_shortcut_unlock(struct odl_shortcut_endpoint *e)
{
	if (__atomic_sub_fetch(&e->lock, 1, __ATOMIC_RELEASE))
		syscall(SYS_futex, &e->lock, FUTEX_WAKE_PRIVATE, 1);
}

/* Returns true if a poll would find nothing to do. */
static inline bool odl_shortcut_poll(struct odl_shortcut_endpoint *e)
{
	if (!__atomic_load_n(&e->polls, __ATOMIC_RELAXED) || !odl_shortcut_lock(e))
		return false;

	bool empty = e->polls;

	for (uint64_t i = 0; empty && i < e->inbox_count; i++)
		empty = __atomic_load_n(e->inboxes[i].stamp, __ATOMIC_RELAXED) !=
			e->inboxes[i].next;
	if (empty) {
		e->polls--;
		__atomic_store_n(&e->polled, 1, __ATOMIC_RELAXED);
	}
	odl_shortcut_unlock(e);
	return empty;
}

static inline uint32_t odl_shortcut_cost(uint32_t length)
{
	const uint32_t envelope = 160, inline_bytes = 16, least_buffer = 64;

	if (length <= inline_bytes)
		return envelope;
	return envelope +
	       (length <= least_buffer ? least_buffer : 2U << (31 - __builtin_clz(length - 1)));
}

static inline bool odl_shortcut_has_slot(struct odl_shortcut_peer *p)
{
	if (*p->position - *p->known_consumed > p->mask)
		*p->known_consumed = __atomic_load_n(p->consumed, __ATOMIC_ACQUIRE);
	return *p->position - *p->known_consumed <= p->mask;
}

/* Go chooses the doorbell of a peer that is asleep. This is for one that fell asleep just now. */
static inline void odl_shortcut_ring(struct odl_shortcut_peer *p)
{
	const uint32_t wake_always = 2;
	const uint64_t one = 1;

	/* The stamp must be visible before we look, or both ends could miss the other's news. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (__atomic_load_n(p->wake, __ATOMIC_RELAXED) >= wake_always &&
	    __atomic_exchange_n(p->wake, 0, __ATOMIC_RELAXED))
		syscall(SYS_write, p->doorbell, &one, sizeof(one));
}

static inline void odl_shortcut_push(struct odl_shortcut_peer *p, uint32_t flags, uint64_t tag,
				     uint64_t data, const void *buffer, uint32_t length)
{
	const uint32_t slot_size = 4096, link_version = 1, kind_eager = 8;
	struct odl_eager_frame *frame = (void *)(p->slots + (*p->position & p->mask) * slot_size);

	if (length)
		memcpy(frame->payload, buffer, length);
	frame->link_version = link_version;
	frame->kind = kind_eager;
	frame->frame_length = sizeof(*frame) + length;
	frame->to = p->to;
	frame->from = p->from;
	frame->epoch = p->epoch;
	frame->seq = (*p->seq)++;
	frame->ack = *p->ack;
	frame->sack = 0;
	frame->flags = flags;
	frame->length = length;
	frame->tag = tag;
	frame->data = data;
	__atomic_store_n(&frame->stamp, ++*p->position, __ATOMIC_RELEASE);

	*p->acks_owed = 0;
	*p->tx_frames += 1;
	*p->tx_bytes += sizeof(*frame) + length;
}

/* Sends a message that has no completion. */
static inline bool odl_shortcut_send(struct odl_shortcut_peer *p, uint32_t flags, uint64_t tag,
				     uint64_t data, const void *buffer, size_t length)
{
	const uint32_t wake_always = 2;

	if (length > ODL_SHORTCUT_BYTES || !__atomic_load_n(&p->is_open, __ATOMIC_RELAXED) ||
	    !odl_shortcut_lock(p->endpoint))
		return false;

	uint32_t cost = odl_shortcut_cost(length);
	bool may_send = p->is_open && !p->endpoint->watches_calls && cost <= *p->credit &&
			__atomic_load_n(p->wake, __ATOMIC_RELAXED) < wake_always &&
			odl_shortcut_has_slot(p);

	if (may_send) {
		*p->credit -= cost;
		odl_shortcut_push(p, flags, tag, data, buffer, length);
		odl_shortcut_ring(p);
	}
	odl_shortcut_unlock(p->endpoint);
	return may_send;
}

#endif

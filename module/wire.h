/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ODL_WIRE_H
#define ODL_WIRE_H

#include <linux/ktime.h>
#include <linux/thunderbolt.h>
#include <linux/uio.h>

#include "odl.h"

/* A ring of N entries holds N - 1 frames, and polling never refills it from a backlog. */
#define ODL_TX_BUFFERS	255

/* The most bare frames in a run on a rail. */
#define ODL_RUN_FRAMES	16

/* Unmoderated rings have stalled machines with 290,000 interrupts a second. */
#define ODL_MODERATION_NS	32768
/* A drain gives up when no frame has left for this long. */
#define ODL_DRAIN_WAIT		(HZ / 4)
/* How long a ring may sit on a grant's frames while its owner waits for them. */
#define ODL_REVOKE_WAIT		HZ

/* A frame with a header has these. A bare one has an EOF from 4 to 15, which counts along its run. */
#define ODL_SOF			1
#define ODL_EOF			2
#define ODL_BARE_EOFS		0xfff0

struct odl_grant;

/**
 * struct odl_buffer - a frame of a ring pair
 * @frame: the core's part
 * @data: one page, mapped once: larger allocations fail under iommu=pt
 * @address: its DMA address
 * @lender: the grant whose memory is being sent in its place, or NULL
 */
struct odl_buffer {
	struct ring_frame frame;
	struct odl_tb5_frame *data;
	dma_addr_t address;
	struct odl_grant *lender;
};

/**
 * struct odl_run - the bare frames that have come since the last header
 * @buffers: they, in order
 * @count: their number
 * @bare: how many have come, with those that were dropped
 * @whole: the frame being received is their trailer, and none is missing
 */
struct odl_run {
	struct odl_buffer *buffers[ODL_RUN_FRAMES];
	unsigned int count;
	u16 bare;
	bool whole;
};

/**
 * struct odl_ring - a hardware ring and its interrupt
 * @ring: the core's, from odl_wire_alloc() to odl_wire_free()
 * @rail: the rail that its interrupt wakes
 * @interrupts: the rail's counter for them
 * @masked: an interrupt has left the interrupt masked
 */
struct odl_ring {
	struct tb_ring *ring;
	struct odl_rail *rail;
	u64 *interrupts;
	atomic_t masked;
};

/**
 * struct odl_queue - the frames that the controller has been given to send
 * @ring: the transmit ring
 * @idle: transmit buffers that the controller does not hold
 * @frames: the number that it holds, as of the last look
 * @bytes: their size
 * @lent: how many of them are a grant's memory
 * @moved_at: when one last left, or the first was lent, in jiffies
 * @deep: no small message could wait behind them, so the ring may be filled
 * @full: the last frame that was offered had to wait for the controller
 * @budget: the bytes that the controller sends in tx_queue_us
 * @measured_at: the start of the current measurement of @budget, in nanoseconds
 * @drained: the bytes that have left since then
 * @ran_dry: the controller has been idle since then
 */
struct odl_queue {
	struct tb_ring *ring;
	struct list_head idle;
	unsigned int frames;
	unsigned int bytes;
	unsigned int lent;
	unsigned long moved_at;
	bool deep;
	bool full;
	u64 budget;
	u64 measured_at;
	u64 drained;
	bool ran_dry;
};

/**
 * struct odl_wire - a hardware ring pair, its buffers and its link credits
 * @rail: the rail that it serves
 * @tx: the transmit ring
 * @rx: the receive ring
 * @dma: the device that buffers are mapped for
 * @buffers: the transmit buffers and then the receive ones; NULL while stopped
 * @peer_lid: the host at the other end
 * @window: frames that the peer's receive ring can take
 * @open: the peer is ready, so frames may be sent
 * @queue: the frames on their way out
 * @sent: the number of the last frame sent
 * @told: the latest @seen that went to the peer
 * @stalled: the last look found no credits, and has been counted
 * @probe_due: a probe waits for a buffer
 * @unanswered: probes since the peer last sent credits
 * @probed_at: the time of the last probe, or of noting an answer
 * @probes_answered: @probes_heard at the last answer
 * @answers_noted: @answers_heard at the last look
 * @stuck: a caller waits for frames that do not leave
 * @proven: the peer has answered, so frames cross both ways
 * @seen: the number of the last frame received
 * @acked: the peer's latest @seen
 * @probes_heard: probes received
 * @answers_heard: credit frames received
 * @run: bare frames that wait for their trailer
 *
 * The rail's tx_lock guards @open to @proven, and its rx_lock the rest. Each
 * side reads the other's counters without its lock. Frame numbers wrap at 2^16.
 */
struct odl_wire {
	struct odl_rail *rail;
	struct odl_ring tx;
	struct odl_ring rx;
	struct device *dma;
	struct odl_buffer *buffers;
	u16 peer_lid;
	u16 window;

	bool open ____cacheline_aligned;
	struct odl_queue queue;
	u16 sent;
	u16 told;
	bool stalled;
	bool probe_due;
	unsigned int unanswered;
	ktime_t probed_at;
	u32 probes_answered;
	u32 answers_noted;
	bool stuck;
	bool proven;

	u16 seen ____cacheline_aligned;
	u16 acked;
	u32 probes_heard;
	u32 answers_heard;
	struct odl_run run;
};

static inline size_t odl_frame_size(const struct ring_frame *frame)
{
	return frame->size ?: ODL_TB5_FRAME_SIZE;
}

static inline u8 odl_bare_eof(unsigned int index)
{
	return __ffs(ODL_BARE_EOFS) + index % hweight16(ODL_BARE_EOFS);
}

static inline u64 odl_queue_ns(void)
{
	return (u64)odl_params.tx_queue_us * NSEC_PER_USEC;
}

/* For the link, in this order. They may sleep. */
u16 odl_wire_local_window(void);
bool odl_wire_alloc(struct odl_wire *wire, struct odl_rail *rail, struct tb_nhi *nhi);
int odl_wire_start(struct odl_wire *wire, u16 peer_lid, u16 window);
void odl_wire_open(struct odl_wire *wire);
bool odl_wire_proven(const struct odl_wire *wire);
bool odl_wire_dead(const struct odl_wire *wire);
void odl_wire_stop(struct odl_wire *wire);
void odl_wire_free(struct odl_wire *wire);

/* Under the rail's tx_lock. */
bool odl_wire_has_room(struct odl_wire *wire);
void *odl_wire_begin(struct odl_wire *wire, size_t length);
void odl_wire_commit(struct odl_wire *wire, const struct odl_tb5_frame *header);
void odl_wire_send(struct odl_wire *wire, const struct odl_tb5_frame *header, const void *payload);
bool odl_wire_send_credits(struct odl_wire *wire);
void odl_wire_watch(struct odl_wire *wire);

/* Under the rail's rx_lock. */
bool odl_wire_receive(struct odl_wire *wire, struct odl_buffer **for_switch);
void odl_wire_repost(struct odl_wire *wire, struct odl_buffer *buffer);
bool odl_wire_owes_credits(const struct odl_wire *wire);

/* run.c */
size_t odl_run_send(struct odl_wire *wire, struct odl_grant *grant, u32 offset, size_t size,
		    unsigned int *frames);
void odl_run_hold(struct odl_wire *wire, struct odl_buffer *buffer);
void odl_run_end(struct odl_wire *wire, const struct odl_tb5_frame *frame, int skipped);
unsigned int odl_run_pieces(struct odl_wire *wire, struct kvec pieces[ODL_RUN_FRAMES]);
void odl_run_drop(struct odl_wire *wire);

/* ring.c */
void odl_ring_start(struct odl_ring *ring, struct odl_rail *rail, u64 *interrupts);
bool odl_ring_unmask(struct odl_ring *ring);
void odl_ring_stop(struct odl_ring *ring);

/* queue.c; all but the first and the last under the rail's tx_lock */
void odl_queue_init(struct odl_queue *queue, struct tb_ring *ring);
bool odl_queue_has_room(struct odl_queue *queue);
bool odl_queue_has_buffer(struct odl_queue *queue);
struct odl_buffer *odl_queue_next(struct odl_queue *queue);
void odl_queue_push(struct odl_queue *queue, size_t length);
void odl_queue_push_lent(struct odl_queue *queue, struct odl_grant *grant, dma_addr_t address,
			 size_t length, u8 eof);
void odl_queue_reclaim(struct odl_queue *queue);
void odl_queue_return_loan(struct odl_queue *queue, struct odl_buffer *buffer);
void odl_queue_drain(struct odl_queue *queue);

#endif

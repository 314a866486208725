/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ODL_WIRE_H
#define ODL_WIRE_H

#include <linux/ktime.h>
#include <linux/thunderbolt.h>

#include "odl.h"

struct odl_buffer;

/**
 * struct odl_wire - a hardware ring pair, its buffers and its link credits
 * @rail: the rail that it serves
 * @tx_ring: the transmit ring, from odl_wire_alloc() to odl_wire_free()
 * @rx_ring: the receive ring, likewise
 * @dma: the device that buffers are mapped for
 * @buffers: the transmit buffers and then the receive ones; NULL while stopped
 * @peer_lid: the host at the other end
 * @window: frames that the peer's receive ring can take
 * @masked: an interrupt has left the receive interrupt masked
 * @open: the peer is ready, so frames may be sent
 * @idle: transmit buffers that the controller does not hold
 * @sent: the number of the last frame sent
 * @told: the latest @seen that went to the peer
 * @stalled: the last look found no credits, and has been counted
 * @probe_due: a probe waits for a buffer
 * @unanswered: probes since the peer last sent credits
 * @probed_at: the time of the last probe, or of noting an answer
 * @probes_answered: @probes_heard at the last answer
 * @answers_noted: @answers_heard at the last look
 * @proven: the peer has answered, so frames cross both ways
 * @seen: the number of the last frame received
 * @acked: the peer's latest @seen
 * @probes_heard: probes received
 * @answers_heard: credit frames received
 *
 * The rail's tx_lock guards @open to @proven, and its rx_lock the rest. Each
 * side reads the other's counters without its lock. Frame numbers wrap at 2^16.
 */
struct odl_wire {
	struct odl_rail *rail;
	struct tb_ring *tx_ring;
	struct tb_ring *rx_ring;
	struct device *dma;
	struct odl_buffer *buffers;
	u16 peer_lid;
	u16 window;
	atomic_t masked;

	bool open ____cacheline_aligned;
	struct list_head idle;
	u16 sent;
	u16 told;
	bool stalled;
	bool probe_due;
	unsigned int unanswered;
	ktime_t probed_at;
	u32 probes_answered;
	u32 answers_noted;
	bool proven;

	u16 seen ____cacheline_aligned;
	u16 acked;
	u32 probes_heard;
	u32 answers_heard;
};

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
void odl_wire_send(struct odl_wire *wire, const struct odl_tb5_frame *header, const void *payload);
bool odl_wire_send_credits(struct odl_wire *wire);
void odl_wire_watch(struct odl_wire *wire);

/* Under the rail's rx_lock. */
struct odl_buffer *odl_wire_receive(struct odl_wire *wire, const struct odl_tb5_frame **frame);
void odl_wire_repost(struct odl_wire *wire, struct odl_buffer *buffer);
bool odl_wire_owes_credits(const struct odl_wire *wire);
bool odl_wire_unmask(struct odl_wire *wire);

#endif

// SPDX-License-Identifier: GPL-2.0
/*
 * A hardware ring pair. A controller silently drops a frame that finds its
 * receive ring empty, so the sender keeps within the peer's window.
 *
 * Every frame's stamp holds two running totals: the number of the last frame
 * sent, and of the last one received. Totals survive loss, since any later
 * frame replaces them; a sender that hears nothing asks with a probe. Probes
 * also prove a new path, and find a dead one. See docs/internals/module.md.
 */

#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "compat.h"
#include "host.h"
#include "wire.h"

/* Receive buffers outside the window, for credit frames, probes and a run's trailer. */
#define ODL_RESERVE		32
/* The gap between probes doubles from 1 ms to 1 s, so this is about 11 s. */
#define ODL_DEAD_PROBES		21

static unsigned int buffer_count(void)
{
	return ODL_TX_BUFFERS + odl_params.ring_size - 1;
}

static enum dma_data_direction direction(unsigned int index)
{
	return index < ODL_TX_BUFFERS ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

u16 odl_wire_local_window(void)
{
	return odl_params.ring_size - 1 - ODL_RESERVE;
}

/* The core returns NULL for any failure, but the likely one is that no pair is left. */
bool odl_wire_alloc(struct odl_wire *wire, struct odl_rail *rail, struct tb_nhi *nhi)
{
	unsigned int flags = RING_FLAG_FRAME | (odl_params.e2e ? RING_FLAG_E2E : 0);

	wire->rail = rail;
	wire->tx.ring = tb_ring_alloc_tx(nhi, -1, ODL_TX_BUFFERS + 1, flags);
	if (!wire->tx.ring)
		return false;
	wire->rx.ring = tb_ring_alloc_rx(nhi, -1, odl_params.ring_size, flags,
					 odl_params.e2e ? wire->tx.ring->hop : 0,
					 BIT(ODL_SOF), BIT(ODL_EOF) | ODL_BARE_EOFS, NULL, NULL);
	if (!wire->rx.ring) {
		tb_ring_free(wire->tx.ring);
		return false;
	}
	tb_ring_throttling(wire->tx.ring, ODL_MODERATION_NS);
	tb_ring_throttling(wire->rx.ring, ODL_MODERATION_NS);
	wire->dma = tb_ring_dma_device(wire->tx.ring);
	return true;
}

void odl_wire_free(struct odl_wire *wire)
{
	tb_ring_free(wire->rx.ring);
	tb_ring_free(wire->tx.ring);
}

static void free_buffers(struct odl_wire *wire, unsigned int count)
{
	while (count--) {
		struct odl_buffer *buffer = &wire->buffers[count];

		odl_queue_return_loan(&wire->queue, buffer);
		dma_unmap_page(wire->dma, buffer->address, ODL_TB5_FRAME_SIZE, direction(count));
		free_page((unsigned long)buffer->data);
	}
	kvfree(wire->buffers);
	wire->buffers = NULL;
}

static int alloc_buffers(struct odl_wire *wire)
{
	unsigned int i;

	wire->buffers = kvcalloc(buffer_count(), sizeof(*wire->buffers), GFP_KERNEL);
	if (!wire->buffers)
		return -ENOMEM;
	for (i = 0; i < buffer_count(); i++) {
		struct odl_buffer *buffer = &wire->buffers[i];
		struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO);

		if (!page)
			goto err;
		buffer->address = dma_map_page(wire->dma, page, 0, ODL_TB5_FRAME_SIZE, direction(i));
		if (dma_mapping_error(wire->dma, buffer->address)) {
			__free_page(page);
			goto err;
		}
		buffer->data = page_address(page);
		buffer->frame.buffer_phy = buffer->address;
	}
	return 0;

err:
	free_buffers(wire, i);
	return -ENOMEM;
}

/* Readies the wire to receive and gives it to its rail. Paths are enabled afterwards. */
int odl_wire_start(struct odl_wire *wire, u16 peer_lid, u16 window)
{
	unsigned int i;
	int err;

	*wire = (struct odl_wire) {
		.rail = wire->rail,
		.tx.ring = wire->tx.ring,
		.rx.ring = wire->rx.ring,
		.dma = wire->dma,
		.peer_lid = peer_lid,
		.window = window,
	};
	odl_queue_init(&wire->queue, wire->tx.ring);
	err = alloc_buffers(wire);
	if (err)
		return err;

	odl_ring_start(&wire->tx, wire->rail, &wire->rail->stats.tx_interrupts);
	odl_ring_start(&wire->rx, wire->rail, &wire->rail->stats.interrupts);
	for (i = 0; i < buffer_count(); i++) {
		struct ring_frame *frame = &wire->buffers[i].frame;

		if (direction(i) == DMA_FROM_DEVICE)
			tb_ring_rx(wire->rx.ring, frame);
		else
			list_add(&frame->list, &wire->queue.idle);
	}
	odl_rail_set_wire(wire->rail, wire);
	return 0;
}

/* The peer has said that it is ready. Sending any sooner can wedge the link. */
void odl_wire_open(struct odl_wire *wire)
{
	spin_lock_bh(&wire->rail->tx_lock);
	wire->open = true;
	spin_unlock_bh(&wire->rail->tx_lock);
	odl_rail_wake(wire->rail);
}

/* The rail has given the wire back, and its paths are disabled. */
void odl_wire_stop(struct odl_wire *wire)
{
	if (!wire->buffers)
		return;
	odl_ring_stop(&wire->rx);
	odl_ring_stop(&wire->tx);
	free_buffers(wire, buffer_count());
}

static bool out_of_credits(const struct odl_wire *wire)
{
	return (u16)(wire->sent - READ_ONCE(wire->acked)) >= wire->window;
}

/* Whether odl_wire_send() may be called. */
bool odl_wire_has_room(struct odl_wire *wire)
{
	bool stalled = out_of_credits(wire);

	if (stalled && !wire->stalled)
		wire->rail->stats.tx_credit_stalls++;
	wire->stalled = stalled;
	return wire->open && !stalled && odl_queue_has_room(&wire->queue);
}

/* Returns where the payload goes of the next frame, which has @length bytes in all. */
void *odl_wire_begin(struct odl_wire *wire, size_t length)
{
	struct odl_buffer *buffer = odl_queue_next(&wire->queue);

	dma_sync_single_for_cpu(wire->dma, buffer->address, length, DMA_TO_DEVICE);
	return buffer->data + 1;
}

static void transmit(struct odl_wire *wire, const struct odl_tb5_frame *header)
{
	struct odl_buffer *buffer = odl_queue_next(&wire->queue);
	size_t length = odl_frame_length(header);

	WRITE_ONCE(wire->told, READ_ONCE(wire->seen));
	*buffer->data = *header;
	buffer->data->stamp = (__force u32)cpu_to_le32((u32)wire->told << 16 | wire->sent);
	wire->rail->stats.tx_copied_bytes += length;
	dma_sync_single_for_device(wire->dma, buffer->address, length, DMA_TO_DEVICE);
	odl_queue_push(&wire->queue, length);
}

/* Sends the frame that was begun. @header is a checked copy in kernel memory. */
void odl_wire_commit(struct odl_wire *wire, const struct odl_tb5_frame *header)
{
	WRITE_ONCE(wire->sent, wire->sent + 1);
	transmit(wire, header);
}

void odl_wire_send(struct odl_wire *wire, const struct odl_tb5_frame *header, const void *payload)
{
	size_t length = odl_frame_length(header);

	memcpy(odl_wire_begin(wire, length), payload, length - sizeof(*header));
	odl_wire_commit(wire, header);
}

static bool send_bare(struct odl_wire *wire, u8 kind)
{
	struct odl_tb5_frame header = {
		.version = ODL_TB5_FRAME_VERSION,
		.kind = kind,
		.length = cpu_to_le16(sizeof(header)),
		.dst_host = cpu_to_le16(wire->peer_lid),
		.src_host = cpu_to_le16(odl_host_lid(wire->rail->cable->host)),
	};

	if (!odl_queue_has_buffer(&wire->queue))
		return false;
	odl_wire_begin(wire, sizeof(header));
	transmit(wire, &header);
	return true;
}

bool odl_wire_owes_credits(const struct odl_wire *wire)
{
	return (u16)(READ_ONCE(wire->seen) - READ_ONCE(wire->told)) > odl_wire_local_window() / 4 ||
	       READ_ONCE(wire->probes_heard) != READ_ONCE(wire->probes_answered);
}

/* Sends the credit frame and the probe that are due. Returns false if one must wait. */
bool odl_wire_send_credits(struct odl_wire *wire)
{
	u32 probes = READ_ONCE(wire->probes_heard);

	if (!wire->open)
		return true;
	if (odl_wire_owes_credits(wire)) {
		if (!send_bare(wire, ODL_KIND_CREDIT))
			return false;
		WRITE_ONCE(wire->probes_answered, probes);
	}
	if (wire->probe_due && !send_bare(wire, ODL_KIND_PROBE))
		return false;
	wire->probe_due = false;
	return true;
}

static void watch_loans(struct odl_wire *wire)
{
	struct odl_queue *queue = &wire->queue;

	if (queue->lent)
		odl_queue_reclaim(queue);
	WRITE_ONCE(wire->stuck, queue->lent && atomic_read(&wire->rail->cable->host->revokers) &&
		   time_after(jiffies, queue->moved_at + ODL_REVOKE_WAIT));
}

/* Decides when to probe. The rail's timer sees that it is called often enough. */
void odl_wire_watch(struct odl_wire *wire)
{
	u32 answers = READ_ONCE(wire->answers_heard);
	ktime_t now = ktime_get();
	s64 gap_ms = MSEC_PER_SEC;

	if (!wire->open)
		return;
	watch_loans(wire);
	if (answers != wire->answers_noted) {
		wire->answers_noted = answers;
		wire->probed_at = now;
		WRITE_ONCE(wire->unanswered, 0);
		WRITE_ONCE(wire->proven, true);
	}
	if (!wire->proven || out_of_credits(wire) || wire->unanswered)
		gap_ms = 1 << min(wire->unanswered, 10U);
	if (ktime_ms_delta(now, wire->probed_at) < gap_ms)
		return;
	/* Counted even if it finds no buffer: a hung transmit ring is as dead. */
	WRITE_ONCE(wire->unanswered, wire->unanswered + 1);
	wire->probed_at = now;
	wire->probe_due = true;
}

bool odl_wire_proven(const struct odl_wire *wire)
{
	return READ_ONCE(wire->proven);
}

bool odl_wire_dead(const struct odl_wire *wire)
{
	return READ_ONCE(wire->unanswered) >= ODL_DEAD_PROBES || READ_ONCE(wire->stuck);
}

static bool well_formed(const struct odl_wire *wire, const struct odl_tb5_frame *frame, size_t size)
{
	bool from_peer = le16_to_cpu(frame->src_host) == wire->peer_lid;

	if (size < sizeof(*frame) || (frame->version & ~ODL_PATH_MASK) != ODL_TB5_FRAME_VERSION ||
	    odl_frame_length(frame) < sizeof(*frame) || odl_frame_length(frame) > size)
		return false;
	if (odl_kind_is_routed(frame->kind))
		return from_peer || odl_frame_hops(frame);
	return from_peer && le16_to_cpu(frame->dst_host) == odl_host_lid(wire->rail->cable->host);
}

/* Credit frames and probes repeat the last frame's number; the rest take the next. */
static void note_totals(struct odl_wire *wire, const struct odl_tb5_frame *frame, bool numbered)
{
	u32 stamp = le32_to_cpu((__force __le32)frame->stamp);
	u16 number = stamp & 0xffff, ack = stamp >> 16;
	u16 sent = READ_ONCE(wire->sent);
	s16 skipped = number - numbered - wire->seen;
	int missed = skipped - wire->run.bare;

	if (missed > 0)
		wire->rail->stats.rx_lost += missed;
	wire->run.bare = 0;
	odl_run_end(wire, frame, skipped);
	WRITE_ONCE(wire->seen, number);
	if ((u16)(sent - ack) <= (u16)(sent - wire->acked))
		WRITE_ONCE(wire->acked, ack);
}

/* Returns whether a frame that has arrived unharmed, and has a header, is for the switch. */
static bool accept(struct odl_wire *wire, const struct odl_buffer *buffer)
{
	const struct odl_tb5_frame *frame = buffer->data;
	struct odl_stats *stats = &wire->rail->stats;

	if (!well_formed(wire, frame, odl_frame_size(&buffer->frame))) {
		stats->rx_errors++;
		return false;
	}

	switch (frame->kind) {
	case ODL_KIND_CREDIT:
		note_totals(wire, frame, false);
		WRITE_ONCE(wire->answers_heard, wire->answers_heard + 1);
		return false;
	case ODL_KIND_PROBE:
		note_totals(wire, frame, false);
		WRITE_ONCE(wire->probes_heard, wire->probes_heard + 1);
		return false;
	default:
		note_totals(wire, frame, true);
		stats->rx_cable_frames++;
		return true;
	}
}

/**
 * odl_wire_receive() - take the next buffer that the controller has filled
 * @wire: the wire
 * @for_switch: set to the buffer, if it holds a checked frame for the switch, or
 *	else to NULL. odl_run_drop() and odl_wire_repost() then follow.
 *
 * Return: false if there is none.
 */
bool odl_wire_receive(struct odl_wire *wire, struct odl_buffer **for_switch)
{
	struct ring_frame *filled = tb_ring_poll(wire->rx.ring);
	struct odl_stats *stats = &wire->rail->stats;
	struct odl_buffer *buffer;

	*for_switch = NULL;
	if (!filled)
		return false;
	/* The core does not order the buffer's contents after its descriptor. */
	dma_rmb();
	buffer = container_of(filled, struct odl_buffer, frame);
	dma_sync_single_for_cpu(wire->dma, buffer->address, odl_frame_size(filled), DMA_FROM_DEVICE);
	if (filled->flags & (RING_DESC_CRC_ERROR | RING_DESC_BUFFER_OVERRUN)) {
		stats->rx_crc_errors++;
	} else if (filled->eof != ODL_EOF) {
		stats->rx_cable_frames++;
		odl_run_hold(wire, buffer);
		return true;
	} else if (accept(wire, buffer)) {
		*for_switch = buffer;
		return true;
	}
	odl_run_drop(wire);
	odl_wire_repost(wire, buffer);
	return true;
}

void odl_wire_repost(struct odl_wire *wire, struct odl_buffer *buffer)
{
	dma_sync_single_for_device(wire->dma, buffer->address,
				   odl_frame_size(&buffer->frame), DMA_FROM_DEVICE);
	buffer->frame.size = 0;
	buffer->frame.flags = 0;
	tb_ring_rx(wire->rx.ring, &buffer->frame);
}

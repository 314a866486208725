/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The direct ring: a ring pair whose receive buffers are the sinks' own pages.
 *
 * The receiver posts a landing's pages and one buffer of its own, and then sends
 * an order on the cable's first rail. The sender answers each order once, in
 * turn: with the bytes as bare frames, and a marker of one byte that names the
 * order. Nothing else is ever sent on the ring.
 *
 * The first rail moves it: that rail's tx_lock guards the sending half, and its
 * rx_lock the receiving half.
 */
#ifndef ODL_DIRECT_H
#define ODL_DIRECT_H

#include "grant.h"
#include "wire.h"

#define ODL_DIRECT_ENTRIES	512
/* The landings that a ring holds at once. One more marker's buffer is for a flush. */
#define ODL_DIRECT_LANDINGS	7
#define ODL_DIRECT_MARKERS	(ODL_DIRECT_LANDINGS + 1)
/* A marker ends with ODL_EOF, but the last of those that pad the ring out with this. */
#define ODL_EOF_PADDED		3
/* How far apart the values of markers lie in their page. */
#define ODL_MARKER_SPACING	16

/**
 * struct odl_entry - a frame that one of the rings holds
 * @frame: the core's part
 * @size: the bytes that are mapped
 * @grant: the grant that they are lent by, or NULL
 * @page: else the ring's own page. In a marker that is sent it is NULL too.
 * @landing: receiving: the landing whose marker is due here, or NULL
 * @eof: receiving: the EOF that is due
 * @order: receiving: what that marker must say
 */
struct odl_entry {
	struct ring_frame frame;
	u16 size;
	struct odl_grant *grant;
	struct page *page;
	struct odl_landing *landing;
	u8 eof;
	u8 order;
};

/**
 * struct odl_entries - the frames of one ring, in order
 * @all: ODL_DIRECT_ENTRIES of them
 * @first: the oldest
 * @count: how many the ring holds
 * @moved_at: when one last came back, or the first went out, in jiffies
 */
struct odl_entries {
	struct odl_entry *all;
	unsigned int first;
	unsigned int count;
	unsigned long moved_at;
};

/**
 * struct odl_order - what the peer has asked for
 * @grant: the source, with a reference; NULL for padding
 * @offset: where its next frame starts
 * @left: the bytes still to send, or the markers to pad with
 * @frames: the frames sent
 * @number: the order's number
 */
struct odl_order {
	struct odl_grant *grant;
	u32 offset;
	u32 left;
	u32 frames;
	u32 number;
};

/* A page of the ring's own, and its DMA address. */
struct odl_page {
	struct page *page;
	dma_addr_t address;
};

/**
 * struct odl_direct - a direct ring pair
 * @rail: the cable's first rail
 * @tx: the transmit ring
 * @rx: the receive ring
 * @dma: the device that buffers are mapped for
 * @peer_lid: the host at the other end
 * @waiting: landings that are not yet posted. Under host->queues_lock.
 * @orders: the peer's; in under rx_lock, out under tx_lock
 * @heard: the number of the latest. Under rx_lock.
 * @order: the one being sent, if @has_order
 * @has_order: see @order
 * @sending: the transmit ring's frames
 * @alphabet: holds each value of a marker
 * @posted: the receive ring's buffers
 * @markers: the pages that markers land in, used in turn
 * @next_marker: whose turn it is
 * @landings: how many the ring holds
 * @last: the latest of them. All have its owner and its peer.
 * @ordered: the number of our latest order
 * @broken: a frame was not what was due, so nothing in the ring counts
 * @flushing: no landing is posted until the ring is known to be empty and silent
 * @patience: how long the next silence may last, in jiffies
 * @waiting_since: when that silence began
 * @proven: a flush has ended, so frames cross. Read anywhere.
 * @dead: it holds frames that will not move. Read anywhere.
 */
struct odl_direct {
	struct odl_rail *rail;
	struct odl_ring tx;
	struct odl_ring rx;
	struct device *dma;
	u16 peer_lid;
	struct list_head waiting;
	DECLARE_KFIFO(orders, struct odl_order, 32);
	u32 heard;

	struct odl_order order;
	bool has_order;
	struct odl_entries sending;
	struct odl_page alphabet;

	struct odl_entries posted;
	struct odl_page markers[ODL_DIRECT_MARKERS];
	unsigned int next_marker;
	unsigned int landings;
	struct odl_landing *last;
	u32 ordered;
	bool broken;
	bool flushing;
	unsigned long patience;
	unsigned long waiting_since;
	bool proven;
	bool dead;
};

/* Adds a frame behind the others, for the caller to fill in and hand to the ring. */
static inline struct odl_entry *odl_entries_add(struct odl_entries *entries, dma_addr_t address,
						size_t size)
{
	struct odl_entry *entry = &entries->all[(entries->first + entries->count) %
						ODL_DIRECT_ENTRIES];

	if (!entries->count++)
		entries->moved_at = jiffies;
	*entry = (struct odl_entry) { .frame.buffer_phy = address, .size = size };
	return entry;
}

/* Takes the oldest frame off. It stays readable until the next is added. */
static inline struct odl_entry *odl_entries_take(struct odl_entries *entries)
{
	struct odl_entry *entry = &entries->all[entries->first];

	entries->first = (entries->first + 1) % ODL_DIRECT_ENTRIES;
	entries->count--;
	entries->moved_at = jiffies;
	return entry;
}

/* direct.c. All but the last are for the link, in this order, and may sleep. */
bool odl_direct_alloc(struct odl_direct *direct, struct odl_rail *rail, struct tb_nhi *nhi);
int odl_direct_start(struct odl_direct *direct, u16 peer_lid);
void odl_direct_drain(struct odl_direct *direct, bool unplugged);
void odl_direct_stop(struct odl_direct *direct);
void odl_direct_free(struct odl_direct *direct);
void odl_direct_watch(struct odl_direct *direct);

/* direct_rx.c */
bool odl_direct_queue(struct odl_rail *rail, struct odl_landing *landing);
void odl_direct_begin_flush(struct odl_direct *direct);
unsigned int odl_direct_receive(struct odl_direct *direct);
void odl_direct_chase(struct odl_direct *direct);
void odl_direct_abandon_landings(struct odl_direct *direct);

/* direct_tx.c */
bool odl_direct_can_send(struct odl_rail *rail, struct odl_grant *grant,
			 const struct odl_tb5_fetch *fetch);
bool odl_direct_order(struct odl_rail *rail, const struct odl_fetch_frame *frame,
		      struct odl_grant *grant);
unsigned int odl_direct_transmit(struct odl_direct *direct);
void odl_direct_reclaim(struct odl_direct *direct);
void odl_direct_abandon_orders(struct odl_direct *direct);

#endif

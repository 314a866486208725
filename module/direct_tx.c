// SPDX-License-Identifier: GPL-2.0
/*
 * The sending half of a direct ring. An order is carried out at most once, and
 * never after a later one: the peer may by then have posted another port's pages.
 * One that cannot be finished is dropped, and the peer finds out by its flush.
 */

#include "direct.h"

/* Under rx_lock. Whether the controller can reach every frame, where no copy could stand in. */
bool odl_direct_can_send(struct odl_rail *rail, struct odl_grant *grant,
			 const struct odl_tb5_fetch *fetch)
{
	u32 offset = le32_to_cpu(fetch->source_offset), length = le32_to_cpu(fetch->length), done;

	for (done = 0; grant->pin.dmabuf && done < length; done += ODL_TB5_FRAME_SIZE)
		if (odl_dmabuf_address(&grant->pin, rail->wire->dma, offset + done,
				       min_t(u32, length - done, ODL_TB5_FRAME_SIZE)) ==
		    DMA_MAPPING_ERROR)
			return false;
	return true;
}

/**
 * odl_direct_order() - take an order from the neighbour, under rx_lock
 * @rail: the rail that it came by
 * @frame: a copy of its frame
 * @grant: the source, which is locked and allows the fetch, or NULL for padding
 *
 * Return: false if it is dropped.
 */
bool odl_direct_order(struct odl_rail *rail, const struct odl_fetch_frame *frame,
		      struct odl_grant *grant)
{
	struct odl_direct *direct = rail->direct;
	struct odl_order order = {
		.grant = grant,
		.offset = le32_to_cpu(frame->fetch.source_offset),
		.left = le32_to_cpu(frame->fetch.length),
		.number = le32_to_cpu(frame->fetch.link),
	};

	if (!direct || le16_to_cpu(frame->header.src_host) != direct->peer_lid ||
	    (s32)(order.number - direct->heard) <= 0 || kfifo_is_full(&direct->orders) ||
	    (!grant && (!order.left || order.left >= ODL_DIRECT_ENTRIES)))
		return false;
	direct->heard = order.number;
	if (grant)
		kref_get(&grant->references);
	kfifo_put(&direct->orders, order);
	WRITE_ONCE(rail->has_orders, true);
	return true;
}

static void release_entry(struct odl_direct *direct, const struct odl_entry *entry)
{
	dma_addr_t address = entry->frame.buffer_phy;

	if (entry->grant) {
		odl_grant_take_back(entry->grant, direct->dma, address, entry->size, DMA_TO_DEVICE);
	} else if (entry->page) {
		dma_unmap_page(direct->dma, address, entry->size, DMA_TO_DEVICE);
		__free_page(entry->page);
	}
}

/* This and the rest are called under tx_lock, or once the rail has given the ring back. */
void odl_direct_reclaim(struct odl_direct *direct)
{
	while (direct->sending.count && tb_ring_poll(direct->tx.ring))
		release_entry(direct, odl_entries_take(&direct->sending));
}

static void send(struct odl_direct *direct, struct odl_entry *entry, u8 eof)
{
	entry->frame.size = entry->size % ODL_TB5_FRAME_SIZE;
	entry->frame.sof = ODL_SOF;
	entry->frame.eof = eof;
	tb_ring_tx(direct->tx.ring, &entry->frame);
}

static void send_marker(struct odl_direct *direct, u8 eof)
{
	dma_addr_t address = direct->alphabet.address + (u8)direct->order.number * ODL_MARKER_SPACING;

	send(direct, odl_entries_add(&direct->sending, address, 1), eof);
}

/* For a frame that lies across two of the source's pages. Returns NULL without memory. */
static struct odl_entry *add_copy(struct odl_direct *direct, size_t size)
{
	struct page *page = alloc_page(GFP_ATOMIC | __GFP_NOWARN);
	struct odl_entry *entry;
	dma_addr_t address;

	if (!page)
		return NULL;
	odl_pages_read(&direct->order.grant->pin, direct->order.offset, page_address(page), size);
	address = dma_map_page(direct->dma, page, 0, size, DMA_TO_DEVICE);
	if (dma_mapping_error(direct->dma, address)) {
		__free_page(page);
		return NULL;
	}
	entry = odl_entries_add(&direct->sending, address, size);
	entry->page = page;
	direct->rail->stats.tx_copied_bytes += size;
	return entry;
}

/* Under the pin's lock. Returns NULL if the frame cannot be made. */
static struct odl_entry *add_bytes(struct odl_direct *direct, size_t size)
{
	struct odl_grant *grant = direct->order.grant;
	struct odl_entry *entry;
	dma_addr_t address;

	if (grant->pin.ended)
		return NULL;
	address = odl_grant_lend(grant, direct->dma, direct->order.offset, size, DMA_TO_DEVICE);
	if (address == DMA_MAPPING_ERROR)
		return grant->pin.dmabuf ? NULL : add_copy(direct, size);
	entry = odl_entries_add(&direct->sending, address, size);
	entry->grant = grant;
	direct->rail->stats.tx_direct_bytes += size;
	return entry;
}

static void end_order(struct odl_direct *direct)
{
	if (direct->order.grant)
		odl_grant_put(direct->order.grant);
	direct->has_order = false;
}

static void send_bytes(struct odl_direct *direct)
{
	struct odl_order *order = &direct->order;
	size_t size = min_t(u32, order->left, ODL_TB5_FRAME_SIZE);
	struct odl_entry *entry;

	spin_lock(&order->grant->pin.lock);
	entry = add_bytes(direct, size);
	if (entry)
		order->grant->sent[ODL_TB5_WAY_DIRECT_RECEIVE] += size;
	spin_unlock(&order->grant->pin.lock);
	if (!entry) {
		end_order(direct);
		return;
	}
	send(direct, entry, odl_bare_eof(order->frames++));
	order->offset += size;
	order->left -= size;
	direct->rail->stats.tx_frames++;
	direct->rail->stats.tx_bytes += size;
}

static void send_next(struct odl_direct *direct)
{
	struct odl_order *order = &direct->order;

	if (order->grant && order->left) {
		send_bytes(direct);
	} else if (order->grant) {
		send_marker(direct, ODL_EOF);
		end_order(direct);
	} else if (--order->left) {
		send_marker(direct, ODL_EOF);
	} else {
		send_marker(direct, ODL_EOF_PADDED);
		end_order(direct);
	}
}

static bool take_order(struct odl_direct *direct)
{
	if (!direct->has_order)
		direct->has_order = kfifo_get(&direct->orders, &direct->order);
	return direct->has_order;
}

/*
 * Returns the frames sent; at ODL_BATCH, more may be ready. The peer never orders
 * more than its ring holds, so ours is full only if it is stuck.
 */
unsigned int odl_direct_transmit(struct odl_direct *direct)
{
	struct odl_rail *rail = direct->rail;
	unsigned int sent = 0;

	if (!READ_ONCE(rail->has_orders))
		return 0;
	/* An order that comes after this sets the flag again. */
	smp_store_mb(rail->has_orders, false);
	odl_direct_reclaim(direct);
	for (; sent < ODL_BATCH && direct->sending.count < ODL_DIRECT_ENTRIES - 1 &&
	       take_order(direct); sent++)
		send_next(direct);
	if (take_order(direct))
		WRITE_ONCE(rail->has_orders, true);
	return sent;
}

/* The ring has stopped. */
void odl_direct_abandon_orders(struct odl_direct *direct)
{
	while (direct->sending.count)
		release_entry(direct, odl_entries_take(&direct->sending));
	while (take_order(direct))
		end_order(direct);
}

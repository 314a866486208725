// SPDX-License-Identifier: GPL-2.0
/*
 * The receiving half of a direct ring, under the first rail's rx_lock.
 *
 * The controller fills buffers strictly in order, so one lost frame shifts all
 * later ones into the wrong pages. Three rules make that safe:
 *
 * - The ring holds pages of one port at a time, for bytes from one peer.
 * - A landing counts only if each frame up to its marker was the one due.
 * - After any doubt the ring is flushed. The sender pads it out with markers, and
 *   it is used again only when the last of those has filled its last buffer. That
 *   marker was sent behind every earlier order, so nothing is on its way.
 */

#include "direct.h"

#define ODL_FIRST_PATIENCE	msecs_to_jiffies(4)
#define ODL_LAST_PATIENCE	(HZ / 4)

/* Under the pin's lock. Returns false if the cable to the source has no direct ring. */
bool odl_direct_queue(struct odl_rail *rail, struct odl_landing *landing)
{
	struct odl_fetch_frame ask = odl_landing_ask(landing);
	struct odl_host *host = rail->cable->host;
	struct odl_rail *first = odl_fetch_rail(rail, &ask.header);
	bool queued;

	if (!first)
		return false;
	first = &first->cable->rails[0];
	spin_lock(&host->queues_lock);
	queued = first->direct && READ_ONCE(first->direct->proven) &&
		 first->direct->peer_lid == landing->grant->peer_lid;
	if (queued) {
		kref_get(&landing->grant->references);
		landing->state = ODL_LANDING_DIRECT;
		list_add_tail(&landing->node, &first->direct->waiting);
	}
	spin_unlock(&host->queues_lock);
	if (queued)
		odl_rail_nudge(first);
	return queued;
}

static void finish(struct odl_direct *direct, struct odl_landing *landing, bool whole)
{
	struct odl_tb5_fetch *fetch = &landing->report.fetch;
	struct odl_stats *stats = &direct->rail->stats;
	struct odl_grant *grant = landing->grant;
	u32 length = le32_to_cpu(fetch->length);

	spin_lock(&grant->pin.lock);
	if (whole) {
		fetch->position = fetch->length;
		grant->landed[ODL_TB5_WAY_DIRECT_RECEIVE] += length;
		stats->rx_frames += DIV_ROUND_UP(length, ODL_TB5_FRAME_SIZE);
		stats->rx_bytes += length;
		stats->rx_direct_bytes += length;
	}
	odl_landing_close(direct->rail, landing);
	spin_unlock(&grant->pin.lock);
	odl_grant_put(grant);
}

static void post_marker(struct odl_direct *direct, struct odl_landing *landing)
{
	const struct odl_page *own = &direct->markers[direct->next_marker++ % ODL_DIRECT_MARKERS];
	struct odl_entry *entry = odl_entries_add(&direct->posted, own->address, 1);

	entry->page = own->page;
	entry->landing = landing;
	entry->eof = ODL_EOF;
	entry->order = direct->ordered;
	dma_sync_single_for_device(direct->dma, own->address, ODL_TB5_FRAME_SIZE, DMA_FROM_DEVICE);
	tb_ring_rx(direct->rx.ring, &entry->frame);
}

static void wait_afresh(struct odl_direct *direct)
{
	direct->patience = ODL_FIRST_PATIENCE;
	direct->waiting_since = jiffies;
}

/* Makes the next order, which is for padding. */
static struct odl_fetch_frame padding_order(struct odl_direct *direct, unsigned int markers)
{
	direct->waiting_since = jiffies;
	return (struct odl_fetch_frame) {
		.header = {
			.version = ODL_TB5_FRAME_VERSION,
			.kind = ODL_KIND_PAD,
			.length = cpu_to_le16(ODL_FETCH_HEADER),
			.dst_host = cpu_to_le16(direct->peer_lid),
			.src_host = cpu_to_le16(odl_host_lid(direct->rail->cable->host)),
		},
		.fetch.length = cpu_to_le32(markers),
		.fetch.link = cpu_to_le32(++direct->ordered),
	};
}

static void order_padding(struct odl_direct *direct, unsigned int markers)
{
	struct odl_fetch_frame frame = padding_order(direct, markers);

	odl_transit_offer(direct->rail, &frame.header, &frame.fetch);
}

/* The caller orders one marker. Where that lands shows how many more are needed. */
void odl_direct_begin_flush(struct odl_direct *direct)
{
	direct->flushing = true;
	post_marker(direct, NULL);
	wait_afresh(direct);
}

static void break_off(struct odl_direct *direct)
{
	if (!direct->broken)
		direct->rail->stats.rx_broken_runs++;
	direct->broken = true;
	if (direct->flushing)
		return;
	odl_direct_begin_flush(direct);
	order_padding(direct, 1);
}

/* Under the pin's lock. Returns the bytes posted, which are fewer if a page could not be mapped. */
static u32 post_pages(struct odl_direct *direct, struct odl_landing *landing)
{
	u32 offset = le32_to_cpu(landing->report.fetch.sink_offset), done, size;
	u32 length = le32_to_cpu(landing->report.fetch.length);
	struct odl_entry *entry;
	dma_addr_t address;

	for (done = 0; done < length; done += size) {
		size = min_t(u32, length - done, ODL_TB5_FRAME_SIZE);
		address = odl_grant_lend(landing->grant, direct->dma, offset + done, size,
					 DMA_FROM_DEVICE);
		if (address == DMA_MAPPING_ERROR)
			break;
		entry = odl_entries_add(&direct->posted, address, size);
		entry->grant = landing->grant;
		entry->eof = odl_bare_eof(done / ODL_TB5_FRAME_SIZE);
		tb_ring_rx(direct->rx.ring, &entry->frame);
	}
	return done;
}

static void post_landing(struct odl_direct *direct, struct odl_landing *landing)
{
	struct odl_grant *grant = landing->grant;
	struct odl_fetch_frame ask;
	u32 posted = 0;

	spin_lock(&grant->pin.lock);
	landing->report.fetch.way = ODL_TB5_WAY_DIRECT_RECEIVE;
	ask = odl_landing_ask(landing);
	if (!grant->pin.ended)
		posted = post_pages(direct, landing);
	if (!posted && grant->pin.dmabuf)
		landing->report.fetch.status = ODL_TB5_FETCH_NO_WAY;
	spin_unlock(&grant->pin.lock);
	if (!posted) {
		finish(direct, landing, false);
		return;
	}

	ask.fetch.link = cpu_to_le32(++direct->ordered);
	post_marker(direct, landing);
	direct->last = landing;
	if (!direct->landings++)
		wait_afresh(direct);
	if (posted == le32_to_cpu(ask.fetch.length))
		odl_transit_offer(direct->rail, &ask.header, &ask.fetch);
	else
		break_off(direct);
}

static bool is_short(const struct odl_landing *landing)
{
	return le32_to_cpu(landing->report.fetch.length) < ODL_TB5_FRAME_SIZE;
}

/* Whether a landing may be in the ring with those that are. */
static bool may_join(const struct odl_direct *direct, const struct odl_landing *landing)
{
	const struct odl_landing *last = direct->last;

	if (!direct->landings)
		return true;
	return direct->landings < ODL_DIRECT_LANDINGS && !is_short(last) && !is_short(landing) &&
	       last->grant->file_id == landing->grant->file_id &&
	       last->grant->peer_port == landing->grant->peer_port;
}

/* Takes the first waiting landing off its list, if @all or if it may be posted. */
static struct odl_landing *next_landing(struct odl_direct *direct, bool all)
{
	spinlock_t *lock = &direct->rail->cable->host->queues_lock;
	struct odl_landing *landing;

	if (list_empty(&direct->waiting) || (direct->flushing && !all))
		return NULL;
	spin_lock(lock);
	landing = list_first_entry_or_null(&direct->waiting, struct odl_landing, node);
	if (landing && (all || may_join(direct, landing)))
		list_del(&landing->node);
	else
		landing = NULL;
	spin_unlock(lock);
	return landing;
}

/* Gives an entry's memory back. Returns what a marker in it says, or -1 if it is not ours to read. */
static int release_entry(struct odl_direct *direct, const struct odl_entry *entry)
{
	dma_addr_t address = entry->frame.buffer_phy;

	if (entry->grant) {
		odl_grant_take_back(entry->grant, direct->dma, address, entry->size, DMA_FROM_DEVICE);
		return -1;
	}
	dma_sync_single_for_cpu(direct->dma, address, 1, DMA_FROM_DEVICE);
	return *(u8 *)page_address(entry->page);
}

/* The last marker of some padding has come. It says @order, or -1 if it landed in a sink. */
static void padding_ends(struct odl_direct *direct, int order)
{
	if (order >= 0 && order != (u8)direct->ordered)
		return;
	if (direct->posted.count) {
		order_padding(direct, direct->posted.count);
		return;
	}
	direct->flushing = false;
	direct->broken = false;
	WRITE_ONCE(direct->proven, true);
}

static void take_frame(struct odl_direct *direct)
{
	const struct odl_entry entry = *odl_entries_take(&direct->posted);
	bool sound = !(entry.frame.flags & (RING_DESC_CRC_ERROR | RING_DESC_BUFFER_OVERRUN));
	int order = release_entry(direct, &entry);

	if (!sound)
		direct->rail->stats.rx_crc_errors++;
	if (entry.grant || entry.landing) {
		if (!sound || entry.frame.eof != entry.eof ||
		    odl_frame_size(&entry.frame) != entry.size || (order >= 0 && order != entry.order))
			break_off(direct);
		else if (!direct->broken)
			wait_afresh(direct);
	}
	if (entry.landing) {
		direct->landings--;
		finish(direct, entry.landing, !direct->broken);
	}
	/* During a flush the ring's last buffer is our own. */
	if (direct->flushing && sound && entry.frame.eof == ODL_EOF_PADDED)
		padding_ends(direct, order);
	if (direct->flushing && !direct->posted.count)
		post_marker(direct, NULL);
}

/* Returns the frames taken; from ODL_BATCH on, more may be ready. */
unsigned int odl_direct_receive(struct odl_direct *direct)
{
	struct odl_landing *landing;
	unsigned int taken = 0;

	for (; taken < ODL_BATCH && direct->posted.count && tb_ring_poll(direct->rx.ring); taken++) {
		/* The core does not order the buffer's contents after its descriptor. */
		dma_rmb();
		take_frame(direct);
	}
	while ((landing = next_landing(direct, false))) {
		post_landing(direct, landing);
		taken++;
	}
	return taken;
}

/*
 * Under tx_lock too. Asks what has become of the frames that are due. If they are
 * only slow, none is lost by that.
 */
void odl_direct_chase(struct odl_direct *direct)
{
	unsigned long patience = direct->patience;
	struct odl_rail *rail = direct->rail;
	struct odl_fetch_frame frame;

	if (!direct->posted.count || !time_after(jiffies, direct->waiting_since + patience))
		return;
	if (!direct->flushing)
		odl_direct_begin_flush(direct);
	direct->patience = min_t(unsigned long, 2 * patience, ODL_LAST_PATIENCE);
	if (rail->up) {
		order_padding(direct, 1);
	} else if (odl_wire_has_room(rail->wire)) {
		/* The rail comes up only after the first flush, and until then drops what is queued. */
		frame = padding_order(direct, 1);
		odl_wire_send(rail->wire, &frame.header, &frame.fetch);
	}
}

/* With bottom halves off. The ring has stopped, and has been taken from its rail. */
void odl_direct_abandon_landings(struct odl_direct *direct)
{
	struct odl_landing *landing;
	struct odl_entry *entry;

	while (direct->posted.count) {
		entry = odl_entries_take(&direct->posted);
		release_entry(direct, entry);
		if (entry->landing)
			finish(direct, entry->landing, false);
	}
	while ((landing = next_landing(direct, true)))
		finish(direct, landing, false);
}

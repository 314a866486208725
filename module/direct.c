// SPDX-License-Identifier: GPL-2.0
/* A direct ring's life, from the login to the logout. direct.h says what it is. */

#include <linux/delay.h>
#include <linux/slab.h>

#include "compat.h"
#include "direct.h"

/*
 * Only stopping a ring takes its frames back, and that needs a new login. So a
 * silent ring is given up soon only if somebody waits for it.
 */
#define ODL_SILENCE_OFF_ROUTE	(HZ / 4)
#define ODL_SILENCE_UNPROVEN	(3 * HZ)
#define ODL_SILENCE_LONGEST	(11 * HZ)

bool odl_direct_alloc(struct odl_direct *direct, struct odl_rail *rail, struct tb_nhi *nhi)
{
	direct->rail = rail;
	direct->tx.ring = tb_ring_alloc_tx(nhi, -1, ODL_DIRECT_ENTRIES, RING_FLAG_FRAME);
	if (!direct->tx.ring)
		return false;
	direct->rx.ring = tb_ring_alloc_rx(nhi, -1, ODL_DIRECT_ENTRIES, RING_FLAG_FRAME, 0,
					   BIT(ODL_SOF),
					   BIT(ODL_EOF) | BIT(ODL_EOF_PADDED) | ODL_BARE_EOFS,
					   NULL, NULL);
	if (!direct->rx.ring) {
		tb_ring_free(direct->tx.ring);
		return false;
	}
	tb_ring_throttling(direct->rx.ring, ODL_MODERATION_NS);
	direct->dma = tb_ring_dma_device(direct->tx.ring);
	return true;
}

void odl_direct_free(struct odl_direct *direct)
{
	tb_ring_free(direct->rx.ring);
	tb_ring_free(direct->tx.ring);
}

static bool alloc_own(struct odl_direct *direct, struct odl_page *own,
		      enum dma_data_direction direction)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	unsigned int value;

	if (!page)
		return false;
	for (value = 0; direction == DMA_TO_DEVICE && value <= U8_MAX; value++)
		((u8 *)page_address(page))[value * ODL_MARKER_SPACING] = value;
	own->address = dma_map_page(direct->dma, page, 0, ODL_TB5_FRAME_SIZE, direction);
	if (dma_mapping_error(direct->dma, own->address)) {
		__free_page(page);
		return false;
	}
	own->page = page;
	return true;
}

static void free_own(struct odl_direct *direct, struct odl_page *own,
		     enum dma_data_direction direction)
{
	if (!own->page)
		return;
	dma_unmap_page(direct->dma, own->address, ODL_TB5_FRAME_SIZE, direction);
	__free_page(own->page);
}

static void free_memory(struct odl_direct *direct)
{
	unsigned int i;

	for (i = 0; i < ODL_DIRECT_MARKERS; i++)
		free_own(direct, &direct->markers[i], DMA_FROM_DEVICE);
	free_own(direct, &direct->alphabet, DMA_TO_DEVICE);
	kvfree(direct->sending.all);
	kvfree(direct->posted.all);
	direct->posted.all = NULL;
}

static bool alloc_memory(struct odl_direct *direct)
{
	unsigned int i;

	direct->sending.all = kvcalloc(ODL_DIRECT_ENTRIES, sizeof(struct odl_entry), GFP_KERNEL);
	direct->posted.all = kvcalloc(ODL_DIRECT_ENTRIES, sizeof(struct odl_entry), GFP_KERNEL);
	for (i = 0; i < ODL_DIRECT_MARKERS; i++)
		if (!alloc_own(direct, &direct->markers[i], DMA_FROM_DEVICE))
			return false;
	return direct->sending.all && direct->posted.all &&
	       alloc_own(direct, &direct->alphabet, DMA_TO_DEVICE);
}

/* Gives it to its rail, with a flush begun that will prove it. Paths are enabled afterwards. */
int odl_direct_start(struct odl_direct *direct, u16 peer_lid)
{
	struct odl_stats *stats = &direct->rail->stats;
	size_t kept = offsetof(struct odl_direct, peer_lid);

	memset((void *)direct + kept, 0, sizeof(*direct) - kept);
	direct->peer_lid = peer_lid;
	INIT_LIST_HEAD(&direct->waiting);
	INIT_KFIFO(direct->orders);
	if (!alloc_memory(direct)) {
		free_memory(direct);
		return -ENOMEM;
	}
	odl_ring_start(&direct->tx, direct->rail, &stats->direct_tx_interrupts);
	odl_ring_start(&direct->rx, direct->rail, &stats->direct_interrupts);
	odl_direct_begin_flush(direct);
	odl_rail_set_direct(direct->rail, direct);
	return 0;
}

/* Takes it from its rail, and sleeps until the transmit ring is empty or stuck. */
void odl_direct_drain(struct odl_direct *direct, bool unplugged)
{
	if (!direct->posted.all)
		return;
	odl_rail_set_direct(direct->rail, NULL);
	odl_direct_reclaim(direct);
	while (!unplugged && direct->sending.count &&
	       time_before(jiffies, direct->sending.moved_at + ODL_DRAIN_WAIT)) {
		usleep_range(500, 1000);
		odl_direct_reclaim(direct);
	}
}

/* It has been drained, and its paths are disabled. */
void odl_direct_stop(struct odl_direct *direct)
{
	if (!direct->posted.all)
		return;
	odl_ring_stop(&direct->rx);
	odl_ring_stop(&direct->tx);
	local_bh_disable();
	odl_direct_abandon_landings(direct);
	odl_direct_abandon_orders(direct);
	local_bh_enable();
	free_memory(direct);
}

static unsigned long longest_silence(struct odl_direct *direct)
{
	struct odl_cable *cable = direct->rail->cable;

	if (!direct->proven)
		return ODL_SILENCE_UNPROVEN;
	if (!(odl_route_cables(cable->host, direct->peer_lid) & BIT_ULL(cable->index)))
		return ODL_SILENCE_OFF_ROUTE;
	return atomic_read(&cable->host->revokers) ? ODL_REVOKE_WAIT : ODL_SILENCE_LONGEST;
}

static bool is_stuck(struct odl_direct *direct, const struct odl_entries *entries)
{
	return entries->count && time_after(jiffies, entries->moved_at + longest_silence(direct));
}

/* Under tx_lock. The rail's timer sees that it is called often enough. */
void odl_direct_watch(struct odl_direct *direct)
{
	struct odl_rail *rail = direct->rail;

	odl_direct_reclaim(direct);
	spin_lock(&rail->rx_lock);
	/* Silence counts only once the rail that carries the orders works. */
	if (rail->wire && rail->wire->proven)
		odl_direct_chase(direct);
	else
		direct->posted.moved_at = jiffies;
	WRITE_ONCE(direct->dead, is_stuck(direct, &direct->posted) ||
		   is_stuck(direct, &direct->sending));
	spin_unlock(&rail->rx_lock);
}

// SPDX-License-Identifier: GPL-2.0
/* The hardware's part: moving frames from ring to ring, with the faults that the knobs ask for. */
#include <linux/dma-direct.h>
#include <linux/prandom.h>

#include "tbsim.h"

DEFINE_SPINLOCK(tbsim_wire_lock);
static struct rnd_state dice;

void tbsim_seed(u64 seed)
{
	prandom_seed_state(&dice, seed);
}

bool tbsim_chance(unsigned int ppm)
{
	lockdep_assert_held(&tbsim_wire_lock);
	return ppm && prandom_u32_state(&dice) % 1000000 < ppm;
}

void tbsim_raise(struct tbsim_ring *r)
{
	r->raised = true;
	if (r->masked || r->armed)
		return;
	r->armed = true;
	hrtimer_start(&r->irq_timer, r->quiet_until, HRTIMER_MODE_ABS_HARD);
}

static struct ring_desc *next_descriptor(struct tbsim_ring *r)
{
	return r->enabled && r->next != r->posted ? &r->ring.descriptors[r->next] : NULL;
}

static unsigned int length_of(const struct ring_desc *desc)
{
	return desc->length ?: TBSIM_FRAME_SIZE;
}

/* There is no IOMMU. With swiotlb=force this is the bounce buffer, as it would be for a device. */
static u8 *buffer(struct tbsim_ring *r, const struct ring_desc *desc)
{
	return phys_to_virt(dma_to_phys(tb_ring_dma_device(&r->ring), desc->phys));
}

static void complete_descriptor(struct tbsim_ring *r, u32 flags)
{
	/* Pairs with the acquire in take_completed(), which does not hold the wire lock. */
	smp_store_release(&r->ring.descriptors[r->next].flags, flags | RING_DESC_COMPLETED);
	r->next = (r->next + 1) % r->ring.size;
	tbsim_raise(r);
}

static void deliver(struct tbsim_cable *cable, struct tbsim_ring *tx, struct tbsim_ring *rx)
{
	struct ring_desc *from = next_descriptor(tx), *to = next_descriptor(rx);
	unsigned int length = length_of(from);
	u32 flags = 0;

	if (tbsim_misuse(!(rx->ring.sof_mask & BIT(from->sof)) ||
			 !(rx->ring.eof_mask & BIT(from->eof)),
			 "SOF %u, EOF %u is outside the receiver's masks", from->sof, from->eof))
		return;

	memcpy(buffer(rx, to), buffer(tx, from), length);
	if (tbsim_chance(tbsim_knobs.crc_ppm)) {
		buffer(rx, to)[prandom_u32_state(&dice) % length] ^= 0xff;
		flags = RING_DESC_CRC_ERROR;
		cable->crc_errors++;
	}
	if (tbsim_chance(tbsim_knobs.garble_ppm)) {
		u32 bit = prandom_u32_state(&dice) %
			  (8 * clamp(READ_ONCE(tbsim_knobs.garble_bytes), 1U, length));

		buffer(rx, to)[bit / 8] ^= BIT(bit % 8);
	}
	to->length = from->length;
	to->sof = from->sof;
	to->eof = from->eof;
	cable->frames++;
	cable->bytes += length;
	complete_descriptor(rx, flags);
}

/* The second copy of a frame needs a buffer too. */
static void deliver_again(struct tbsim_cable *cable, struct tbsim_ring *tx, struct tbsim_ring *rx)
{
	if (!next_descriptor(rx))
		return;
	cable->duplicated++;
	deliver(cable, tx, rx);
}

/* The ring at the other end of @r's path, if both hosts have enabled theirs. */
static struct tbsim_ring *far_ring(struct tbsim_ring *r)
{
	struct tbsim_end *peer = r->domain->end->peer;

	if (!peer->domain || !peer->host->awake || peer->cable->cut)
		return NULL;
	return r->ring.is_tx ? peer->domain->receivers[r->hopid] : peer->domain->senders[r->hopid];
}

/* Whether the next frame has had its time. If not, the timer is set. */
static bool has_crossed(struct tbsim_ring *tx)
{
	unsigned int frame_us = READ_ONCE(tbsim_knobs.frame_us);
	ktime_t now;

	if (!frame_us)
		return true;
	now = ktime_get();
	if (!tx->due_at)
		tx->due_at = ktime_add_us(now, frame_us);
	if (ktime_before(now, tx->due_at)) {
		hrtimer_start(&tx->latency_timer, ktime_sub(tx->due_at, now), HRTIMER_MODE_REL_HARD);
		return false;
	}
	tx->due_at = 0;
	return true;
}

/* Without a path of its own a ring stalls: its frames come back only when it is stopped. */
void tbsim_transmit(struct tbsim_ring *tx)
{
	while (tx->domain && next_descriptor(tx) && has_crossed(tx)) {
		struct tbsim_cable *cable = tx->domain->end->cable;
		struct tbsim_ring *rx = far_ring(tx);
		bool room = rx && next_descriptor(rx);

		if (tx->ring.flags & RING_FLAG_E2E && !(room && rx->ring.flags & RING_FLAG_E2E)) {
			cable->stalls++;
			return;
		}
		if (!rx) {
			cable->no_path++;
		} else if (!room) {
			cable->no_buffer++;
		} else if (tx->hopid == tbsim_knobs.dead_hopid ||
			   tbsim_chance(tbsim_knobs.loss_ppm)) {
			cable->lost++;
		} else {
			deliver(cable, tx, rx);
			if (tbsim_chance(tbsim_knobs.dup_ppm))
				deliver_again(cable, tx, rx);
		}
		tx->queued -= length_of(next_descriptor(tx));
		complete_descriptor(tx, 0);
	}
}

/* @r has new descriptors or a new path. For a receive ring that may end the sender's stall. */
void tbsim_doorbell(struct tbsim_ring *r)
{
	unsigned int latency = READ_ONCE(tbsim_knobs.latency_us);
	struct tbsim_ring *tx = r->ring.is_tx || !r->domain ? r : far_ring(r);

	if (!tx || !tx->ring.is_tx || !next_descriptor(tx))
		return;
	if (!latency)
		tbsim_transmit(tx);
	else if (!hrtimer_is_queued(&tx->latency_timer))
		hrtimer_start(&tx->latency_timer, latency * NSEC_PER_USEC, HRTIMER_MODE_REL_HARD);
}

/* The driver has filled the descriptors up to @head. */
void tbsim_post(struct tbsim_ring *r, int head)
{
	struct tbsim_cable *cable = r->domain ? r->domain->end->cable : NULL;

	for (; r->posted != head; r->posted = (r->posted + 1) % r->ring.size) {
		if (r->ring.is_tx)
			r->queued += length_of(&r->ring.descriptors[r->posted]);
	}
	if (cable)
		cable->most_queued = max(cable->most_queued, r->queued);
	tbsim_doorbell(r);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * How many frames the controller holds for sending.
 *
 * Nothing overtakes a frame that the controller holds, but a short queue runs
 * dry between refills. So the queue holds tx_queue_us of traffic, at the rate
 * that it is seen to drain: the link's speed would not do, since AMD's rings
 * carry a quarter of it. Where nobody could want to overtake, it is deep.
 */

#include <linux/delay.h>
#include <linux/math64.h>

#include "grant.h"
#include "wire.h"

/* The shortest queue. With one more turn of its sender, that is 49 us at 10 Gb/s. */
#define ODL_SHORT_FRAMES	14
/* The rest are for a credit frame and a probe. */
#define ODL_DEEP_FRAMES		(ODL_TX_BUFFERS - 2)

void odl_queue_init(struct odl_queue *queue, struct tb_ring *ring)
{
	*queue = (struct odl_queue) { .ring = ring };
	INIT_LIST_HEAD(&queue->idle);
}

/* For a frame that has left, or whose ring has stopped. */
void odl_queue_return_loan(struct odl_queue *queue, struct odl_buffer *buffer)
{
	if (!buffer->lender)
		return;
	odl_grant_take_back(buffer->lender, tb_ring_dma_device(queue->ring),
			    buffer->frame.buffer_phy, odl_frame_size(&buffer->frame), DMA_TO_DEVICE);
	buffer->lender = NULL;
	queue->lent--;
}

void odl_queue_reclaim(struct odl_queue *queue)
{
	struct ring_frame *frame;

	while (queue->frames) {
		frame = tb_ring_poll(queue->ring);
		if (!frame)
			return;
		queue->frames--;
		queue->bytes -= odl_frame_size(frame);
		queue->drained += odl_frame_size(frame);
		queue->moved_at = jiffies;
		odl_queue_return_loan(queue, container_of(frame, struct odl_buffer, frame));
		list_add(&frame->list, &queue->idle);
	}
	queue->ran_dry = true;
}

/* Called when the queue is full. A controller that was idle part of the time can do more. */
static void measure(struct odl_queue *queue)
{
	u64 span = odl_queue_ns(), now = ktime_get_ns(), elapsed = now - queue->measured_at;
	u64 budget;

	if (elapsed < 2 * span)
		return;
	budget = div64_u64(queue->drained * span, elapsed);
	if (budget > queue->budget || (!queue->ran_dry && elapsed < 20 * span))
		queue->budget = budget;
	queue->measured_at = now;
	queue->drained = 0;
	queue->ran_dry = false;
}

static bool below_limit(const struct odl_queue *queue)
{
	/* A run's trailer always finds a buffer. */
	if (odl_params.tx_depth)
		return queue->frames < min_t(unsigned int, odl_params.tx_depth, ODL_TX_BUFFERS - 1);
	if (queue->frames >= ODL_DEEP_FRAMES)
		return false;
	return queue->deep || queue->bytes < ODL_SHORT_FRAMES * ODL_TB5_FRAME_SIZE ||
	       queue->bytes + ODL_TB5_FRAME_SIZE <= queue->budget;
}

/* Whether a port's frame may join the queue. */
bool odl_queue_has_room(struct odl_queue *queue)
{
	/* Reclaiming early keeps the same few buffers in use, and so in the cache. */
	if (queue->frames >= ODL_SHORT_FRAMES || !below_limit(queue))
		odl_queue_reclaim(queue);
	queue->full = !below_limit(queue);
	if (queue->full)
		measure(queue);
	return !queue->full;
}

/* Whether a credit frame or a probe may: they do not wait for the limit. */
bool odl_queue_has_buffer(struct odl_queue *queue)
{
	if (queue->frames >= ODL_SHORT_FRAMES)
		odl_queue_reclaim(queue);
	if (!list_empty(&queue->idle))
		return true;
	queue->full = true;
	return false;
}

/* The buffer to fill for odl_queue_push(). */
struct odl_buffer *odl_queue_next(struct odl_queue *queue)
{
	return list_first_entry(&queue->idle, struct odl_buffer, frame.list);
}

static void push(struct odl_queue *queue, dma_addr_t address, size_t length, u8 eof)
{
	struct ring_frame *frame = &odl_queue_next(queue)->frame;

	list_del(&frame->list);
	queue->frames++;
	queue->bytes += length;
	/* The field has 12 bits, and 0 means 4096. Only a stopped ring refuses a frame. */
	frame->size = length % ODL_TB5_FRAME_SIZE;
	frame->buffer_phy = address;
	frame->sof = ODL_SOF;
	frame->eof = eof;
	tb_ring_tx(queue->ring, frame);
}

void odl_queue_push(struct odl_queue *queue, size_t length)
{
	push(queue, odl_queue_next(queue)->address, length, ODL_EOF);
}

/* Sends a bare frame from an address that odl_grant_lend() gave. */
void odl_queue_push_lent(struct odl_queue *queue, struct odl_grant *grant, dma_addr_t address,
			 size_t length, u8 eof)
{
	if (!queue->lent++)
		queue->moved_at = jiffies;
	odl_queue_next(queue)->lender = grant;
	push(queue, address, length, eof);
}

/* Sleeps until the queue is empty or stuck. Its rail has given it back. */
void odl_queue_drain(struct odl_queue *queue)
{
	unsigned long deadline = jiffies + ODL_DRAIN_WAIT;
	unsigned int before;

	odl_queue_reclaim(queue);
	while (queue->frames && time_before(jiffies, deadline)) {
		before = queue->frames;
		usleep_range(500, 1000);
		odl_queue_reclaim(queue);
		if (queue->frames < before)
			deadline = jiffies + ODL_DRAIN_WAIT;
	}
}

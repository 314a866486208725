// SPDX-License-Identifier: GPL-2.0
/*
 * Runs on a rail: bare frames, which the controller reads from a grant's pages,
 * and then a trailer that says whose they are and how many.
 *
 * The receiver holds the bare frames until the next frame with a header. It uses
 * them only if that is a trailer, and the cable's frame numbers show that they
 * are exactly its own. So no byte of one run is ever taken for another's.
 */

#include "grant.h"
#include "wire.h"

/**
 * odl_run_send() - send the bare frames of a run, under tx_lock and the pin's lock
 * @wire: the wire, which has room
 * @grant: the source, which has not ended
 * @offset: where the run starts in it
 * @size: the most bytes to send
 * @frames: set to the number of frames
 *
 * The trailer must follow at once. It may take one frame beyond the wire's room.
 *
 * Return: the bytes sent.
 */
size_t odl_run_send(struct odl_wire *wire, struct odl_grant *grant, u32 offset, size_t size,
		    unsigned int *frames)
{
	struct odl_stats *stats = &wire->rail->stats;
	size_t sent = 0, part;
	dma_addr_t address;

	for (*frames = 0; sent < size && *frames < ODL_RUN_FRAMES; ++*frames, sent += part) {
		if (*frames && !odl_wire_has_room(wire))
			break;
		part = ODL_TB5_FRAME_SIZE - (grant->pin.start + offset + sent) % ODL_TB5_FRAME_SIZE;
		part = min(part, size - sent);
		address = odl_grant_lend(grant, wire->dma, offset + sent, part, DMA_TO_DEVICE);
		if (address == DMA_MAPPING_ERROR)
			break;
		WRITE_ONCE(wire->sent, wire->sent + 1);
		odl_queue_push_lent(&wire->queue, grant, address, part, odl_bare_eof(*frames));
	}
	stats->tx_frames += *frames;
	stats->tx_bytes += sent;
	stats->tx_direct_bytes += sent;
	return sent;
}

/* This and the rest are called under rx_lock. Gives the held buffers back to the controller. */
void odl_run_drop(struct odl_wire *wire)
{
	if (wire->run.count && !wire->run.whole)
		wire->rail->stats.rx_broken_runs++;
	while (wire->run.count)
		odl_wire_repost(wire, wire->run.buffers[--wire->run.count]);
	wire->run.whole = false;
}

/* Takes over a bare frame's buffer. One out of turn shows a loss, or a frame that came twice. */
void odl_run_hold(struct odl_wire *wire, struct odl_buffer *buffer)
{
	struct odl_run *run = &wire->run;

	run->bare++;
	if (run->count < ODL_RUN_FRAMES && buffer->frame.eof == odl_bare_eof(run->count)) {
		run->buffers[run->count++] = buffer;
		return;
	}
	odl_run_drop(wire);
	odl_wire_repost(wire, buffer);
}

/* A frame with a header has come, @skipped frame numbers after the last such. */
void odl_run_end(struct odl_wire *wire, const struct odl_tb5_frame *frame, int skipped)
{
	const struct odl_tb5_fetch *trailer = (const void *)(frame + 1);
	struct odl_run *run = &wire->run;

	run->whole = frame->kind == ODL_KIND_RUN && odl_frame_length(frame) == ODL_FETCH_HEADER &&
		     le32_to_cpu(trailer->link) == run->count && skipped == run->count;
}

/* Lists the bytes of the run whose trailer is being received. A broken one has none. */
unsigned int odl_run_pieces(struct odl_wire *wire, struct kvec pieces[ODL_RUN_FRAMES])
{
	struct odl_stats *stats = &wire->rail->stats;
	const struct odl_run *run = &wire->run;
	unsigned int i;

	for (i = 0; run->whole && i < run->count; i++) {
		pieces[i].iov_base = run->buffers[i]->data;
		pieces[i].iov_len = odl_frame_size(&run->buffers[i]->frame);
		stats->rx_frames++;
		stats->rx_bytes += pieces[i].iov_len;
	}
	return i;
}

// SPDX-License-Identifier: GPL-2.0
/* The frames about fetches: who gets each, and by which rail the module's own leave. */

#include "direct.h"

/* Returns false for a frame that has come too late, twice, or to no grant. */
static bool dispatch(struct odl_rail *rail, const struct odl_fetch_frame *frame, void *bytes)
{
	struct kvec pieces[ODL_RUN_FRAMES] = {
		{ bytes, odl_frame_length(&frame->header) - sizeof(*frame) },
	};

	switch (frame->header.kind) {
	case ODL_TB5_KIND_FETCH:
		odl_sink_fetch(rail, frame, bytes);
		return true;
	case ODL_KIND_ASK:
		return odl_source_ask(rail, frame);
	case ODL_KIND_PLACE:
		return odl_sink_place(rail, frame, pieces, pieces[0].iov_len != 0);
	case ODL_KIND_RUN:
		return odl_sink_place(rail, frame, pieces, odl_run_pieces(rail->wire, pieces));
	default:
		return odl_direct_order(rail, frame, NULL);
	}
}

/* Under rx_lock. Takes a frame for this host, of any of the kinds but the report. */
void odl_fetch_receive(struct odl_rail *rail, const struct odl_tb5_frame *frame)
{
	struct odl_fetch_frame arrived = { .header = odl_frame_arrived(frame) };

	if (odl_frame_length(frame) < sizeof(arrived)) {
		rail->stats.rx_errors++;
		return;
	}
	arrived.header.version = frame->version;
	memcpy(&arrived.fetch, frame + 1, sizeof(arrived.fetch));
	if (dispatch(rail, &arrived, (void *)frame + sizeof(arrived)))
		odl_count_received(rail, frame);
	else
		rail->stats.rx_refused++;
}

/* Under RCU. Returns @rail if it starts a shortest path, or else another that does, or NULL. */
struct odl_rail *odl_fetch_rail(struct odl_rail *rail, struct odl_tb5_frame *header)
{
	u16 lid = le16_to_cpu(header->dst_host);
	u64 cables = odl_route_cables(rail->cable->host, lid);
	unsigned int ways = hweight64(cables);

	if (!READ_ONCE(rail->up) || !(cables & BIT_ULL(rail->cable->index)))
		rail = odl_route(rail->cable->host, lid, header->version >> ODL_TB5_PATH_SHIFT, &ways);
	if (rail)
		odl_frame_split(header, ways);
	return rail;
}

/* With bottom halves off. Sends a frame without bytes, to any host; it may be dropped. */
void odl_fetch_send(struct odl_rail *rail, struct odl_fetch_frame *frame)
{
	if (frame->header.dst_host == frame->header.src_host) {
		frame->header.version = ODL_TB5_FRAME_VERSION;
		odl_host_deliver(rail->cable->host, &frame->header, &frame->fetch);
		return;
	}
	rcu_read_lock();
	rail = odl_fetch_rail(rail, &frame->header);
	if (rail)
		odl_transit_offer(rail, &frame->header, &frame->fetch);
	rcu_read_unlock();
}

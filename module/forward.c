// SPDX-License-Identifier: GPL-2.0
/*
 * Frames that leave by another rail than the one that they came from.
 *
 * Such a frame goes straight to that rail's wire if nothing waits there, and is
 * otherwise copied into the rail's transit queue. A full queue drops it. Either
 * way its receive buffer is free at once, so no buffer ever waits for another,
 * and a ring of hosts cannot deadlock.
 *
 * A rail is shared equally, by bytes, between the hosts that frames come from,
 * and this host is one of them. A host whose traffic takes two ways would so get
 * two shares. Its frames therefore cost double, and likewise for more ways.
 */

#include "host.h"
#include "wire.h"

/* Frames of one flow that may wait before the next is marked. */
#define ODL_MARK_FRAMES		64
#define ODL_FLOW_MESSAGES	(ODL_FLOWS - 1)

/* TCP fills any queue that it meets, so it has a flow apart from its host's ports. */
static unsigned int flow_of(struct odl_host *host, const struct odl_tb5_frame *header)
{
	if (!odl_kind_is_routed(header->kind))
		return ODL_FLOW_MESSAGES;
	return 2 * odl_route_index(host, le16_to_cpu(header->src_host)) +
	       (header->kind == ODL_KIND_IP);
}

/* Under tx_lock. The wire has room. */
static void send_frame(struct odl_rail *rail, const struct odl_tb5_frame *header,
		       const void *payload)
{
	odl_wire_send(rail->wire, header, payload);
	if (!odl_kind_is_routed(header->kind))
		return;
	if (odl_frame_hops(header) || !odl_kind_is_about_fetch(header->kind)) {
		rail->transit_at = jiffies;
		rail->wire->queue.deep = false;
	}
	if (odl_frame_hops(header)) {
		rail->stats.forwarded_frames++;
		rail->stats.forwarded_bytes += odl_frame_length(header);
	} else {
		odl_count_sent(rail, header);
	}
}

/* The caller may hold locks of any rail, so this must not wait for one. */
static bool send_at_once(struct odl_rail *rail, const struct odl_tb5_frame *header,
			 const void *payload)
{
	bool clear;

	if (odl_rail_has_backlog(rail) || !spin_trylock(&rail->tx_lock))
		return false;
	clear = rail->up && rail->wire && !odl_rail_has_backlog(rail) &&
		odl_wire_has_room(rail->wire);
	if (clear)
		send_frame(rail, header, payload);
	spin_unlock(&rail->tx_lock);
	return clear;
}

/**
 * odl_transit_offer() - send a frame on a rail, now or when its turn comes
 * @rail: the rail, which the caller keeps alive
 * @header: a checked header in kernel memory
 * @payload: what follows it
 *
 * Context: bottom halves are off.
 * Return: false if the frame was dropped.
 */
bool odl_transit_offer(struct odl_rail *rail, const struct odl_tb5_frame *header,
		       const void *payload)
{
	struct odl_parcel *parcel;
	bool marked, queued;
	unsigned int flow;

	if (send_at_once(rail, header, payload))
		return true;
	flow = flow_of(rail->cable->host, header);
	parcel = odl_parcel_create(header, payload);

	spin_lock(&rail->transit.lock);
	marked = rail->transit.flows[flow].length >= ODL_MARK_FRAMES;
	queued = parcel && odl_fair_put(&rail->transit, flow, parcel);
	if (!queued) {
		rail->stats.transit_dropped++;
	} else if (marked) {
		parcel->header.length |= cpu_to_le16(ODL_TB5_LENGTH_MARK);
		rail->stats.transit_marked++;
	}
	spin_unlock(&rail->transit.lock);
	odl_rail_nudge(rail);
	return queued;
}

/* Offers a frame to a rail on a shortest path to its host. Returns false if there is none. */
bool odl_transit_route(struct odl_host *host, struct odl_tb5_frame *header, const void *payload)
{
	/* One pair's paths take different rails, and so do the first paths of different pairs. */
	u32 choice = (header->version >> ODL_TB5_PATH_SHIFT) + le16_to_cpu(header->src_host) +
		     odl_port_number(header->src_port) + odl_port_number(header->dst_port);
	struct odl_rail *rail;
	unsigned int ways;

	rcu_read_lock();
	rail = odl_route(host, le16_to_cpu(header->dst_host), choice, &ways);
	if (rail) {
		odl_frame_split(header, ways);
		odl_transit_offer(rail, header, payload);
	}
	rcu_read_unlock();
	return rail;
}

/* Under the rx_lock of the rail that a frame for another host has come by. */
void odl_forward(struct odl_rail *rail, const struct odl_tb5_frame *frame)
{
	struct odl_tb5_frame header = *frame;

	le16_add_cpu(&header.src_port, 1 << ODL_PORT_BITS);
	/* A frame crosses one cable more than the hosts that forward it. */
	if (odl_frame_hops(frame) + 2 > ODL_TB5_MAX_HOPS)
		rail->stats.transit_expired++;
	else if (!odl_transit_route(rail->cable->host, &header, frame + 1))
		rail->stats.transit_no_route++;
}

/* Under tx_lock, which is enough to read the queue's time: only takers change it. */
static u64 own_start(const struct odl_rail *rail)
{
	return max(rail->own_start, rail->transit.now);
}

/* Under tx_lock. Counts the odl_frame_cost() of this host's frames against its share of the rail. */
void odl_transit_charge(struct odl_rail *rail, unsigned int cost)
{
	if (READ_ONCE(rail->transit.length))
		rail->own_start = own_start(rail) + cost;
}

/**
 * odl_transit_send() - send one frame of the transit queue, under tx_lock
 * @rail: the rail, whose wire has room
 * @in_turn: send it only if it is due no later than this host's next
 *
 * Return: whether one was sent.
 */
bool odl_transit_send(struct odl_rail *rail, bool in_turn)
{
	struct odl_parcel *parcel;

	spin_lock(&rail->transit.lock);
	parcel = odl_fair_take(&rail->transit, in_turn ? own_start(rail) : U64_MAX);
	spin_unlock(&rail->transit.lock);
	if (!parcel)
		return false;
	send_frame(rail, &parcel->header, parcel->payload);
	odl_parcel_free(parcel);
	return true;
}

/* Under tx_lock, or when nothing else can reach the rail. */
void odl_transit_purge(struct odl_rail *rail)
{
	spin_lock_bh(&rail->transit.lock);
	rail->stats.transit_dropped += odl_fair_purge(&rail->transit);
	spin_unlock_bh(&rail->transit.lock);
}

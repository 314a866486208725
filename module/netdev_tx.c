// SPDX-License-Identifier: GPL-2.0
/*
 * odl0's transmit side. A flow's hash chooses its rail and its path, so flows spread
 * over every shortest path and each stays in order. A packet waits in its rail's outlet,
 * which takes turns with the ports, a frame each, so that their messages overtake it.
 */

#include <linux/random.h>

#include "netdev.h"
#include "wire.h"

/* Packets beyond this wait in the qdisc, where one flow does not hold up another. */
#define ODL_STOP_BYTES	SZ_256K
/* A broadcast, or a packet whose route has just changed, comes through another queue. */
#define ODL_DROP_BYTES	(2 * ODL_STOP_BYTES)

/* In the control block of a packet in an outlet. */
struct odl_departure {
	struct virtio_net_hdr offloads;
	u16 lid;
	u8 path;
	/* The cables that lead there, as of odl_outlet_ready(). */
	u8 ways;
};

static struct odl_departure *departure_of(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct odl_departure) > sizeof(skb->cb));
	return (struct odl_departure *)skb->cb;
}

static struct netdev_queue *queue_of(struct net_device *dev, const struct odl_rail *rail)
{
	return netdev_get_tx_queue(dev, odl_netdev_queue_of(rail));
}

/* Under rcu_read_lock(). The path number takes the hash's low bits, and the rail the others. */
static struct odl_rail *rail_for(struct odl_netdev *net, struct sk_buff *skb, u16 lid)
{
	unsigned int ways;

	return odl_route(net->host, lid, skb_get_hash(skb) / ODL_TB5_PATHS, &ways);
}

/* A packet socket can send less than a header. */
static u16 destination_of(struct odl_netdev *net, const struct sk_buff *skb)
{
	return skb_headlen(skb) < ETH_HLEN ? 0 : odl_netdev_locate(net, skb->data);
}

u16 odl_netdev_select_queue(struct net_device *dev, struct sk_buff *skb, struct net_device *sb_dev)
{
	struct odl_netdev *net = netdev_priv(dev);
	struct odl_rail *rail;
	u16 queue;

	rcu_read_lock();
	rail = rail_for(net, skb, destination_of(net, skb));
	queue = rail ? odl_netdev_queue_of(rail) : ODL_FLOOD_QUEUE;
	rcu_read_unlock();
	return queue;
}

static void drop(struct sk_buff *skb)
{
	DEV_STATS_INC(skb->dev, tx_dropped);
	kfree_skb(skb);
}

/* Takes over the packet. Bottom halves are off, and the rail is held by RCU. */
static void send_on(struct odl_rail *rail, struct sk_buff *skb, u16 lid)
{
	struct odl_outlet *outlet = &rail->outlet;

	departure_of(skb)->lid = lid;
	spin_lock(&rail->tx_lock);
	if (!rail->up || outlet->bytes >= ODL_DROP_BYTES) {
		spin_unlock(&rail->tx_lock);
		drop(skb);
		return;
	}
	outlet->bytes += skb->truesize;
	if (outlet->bytes >= ODL_STOP_BYTES)
		netif_tx_stop_queue(queue_of(skb->dev, rail));
	__skb_queue_tail(&outlet->packets, skb);
	if (list_empty(&outlet->turn))
		list_add_tail(&outlet->turn, &rail->senders);
	if (odl_rail_pump(rail) >= ODL_BATCH)
		odl_rail_nudge(rail);
	spin_unlock(&rail->tx_lock);
}

/* Each host gets a copy of its own, so no host passes a broadcast on, and a ring has no storm. */
static void flood(struct odl_netdev *net, struct sk_buff *skb)
{
	u16 lids[ODL_TB5_MAX_ROUTES];
	unsigned int count = odl_routes_reachable(net->host, lids), i;

	for (i = 0; i < count; i++) {
		struct odl_rail *rail = rail_for(net, skb, lids[i]);
		struct sk_buff *copy = rail ? skb_clone(skb, GFP_ATOMIC) : NULL;

		if (copy)
			send_on(rail, copy, lids[i]);
		else
			DEV_STATS_INC(net->dev, tx_dropped);
	}
	consume_skb(skb);
}

netdev_tx_t odl_netdev_start_xmit(struct sk_buff *skb, struct net_device *dev)
{
	struct odl_netdev *net = netdev_priv(dev);
	u16 lid = destination_of(net, skb);
	struct odl_rail *rail;

	if (skb->len < ETH_HLEN || skb->len > ODL_MAX_PACKET ||
	    virtio_net_hdr_from_skb(skb, &departure_of(skb)->offloads, true, false, 0)) {
		drop(skb);
		return NETDEV_TX_OK;
	}
	departure_of(skb)->path = skb_get_hash(skb) % ODL_TB5_PATHS;
	skb_tx_timestamp(skb);

	rcu_read_lock();
	rail = rail_for(net, skb, lid);
	if (rail)
		send_on(rail, skb, lid);
	else if (lid)
		drop(skb);
	else
		flood(net, skb);
	rcu_read_unlock();
	return NETDEV_TX_OK;
}

/* The rest is under the rail's tx_lock. */

static struct sk_buff *take_first(struct odl_rail *rail)
{
	struct odl_outlet *outlet = &rail->outlet;
	struct sk_buff *skb = __skb_dequeue(&outlet->packets);
	struct netdev_queue *queue = queue_of(skb->dev, rail);

	outlet->bytes -= skb->truesize;
	outlet->packet++;
	outlet->piece = 0;
	if (outlet->bytes < ODL_STOP_BYTES / 2 && netif_tx_queue_stopped(queue))
		netif_tx_wake_queue(queue);
	return skb;
}

/*
 * Returns whether a frame waits. It first drops the packets that the rail no longer
 * leads to: TCP sends nothing again, by any route, while the first copy is held here.
 */
bool odl_outlet_ready(struct odl_rail *rail)
{
	struct sk_buff *skb;

	while ((skb = skb_peek(&rail->outlet.packets))) {
		u64 cables = odl_route_cables(rail->cable->host, departure_of(skb)->lid);

		departure_of(skb)->ways = hweight64(cables);
		if (rail->up && rail->wire && cables & BIT_ULL(rail->cable->index))
			return true;
		drop(take_first(rail));
	}
	return false;
}

/* Sends the frame that waits, straight from the packet to the controller's buffer. */
void odl_outlet_send(struct odl_rail *rail)
{
	struct odl_outlet *outlet = &rail->outlet;
	struct sk_buff *skb = skb_peek(&outlet->packets);
	const struct odl_departure *departure = departure_of(skb);
	unsigned int offset = outlet->piece * ODL_PIECE_SIZE;
	unsigned int length = min_t(unsigned int, skb->len - offset, ODL_PIECE_SIZE);
	struct odl_tb5_frame header = {
		.version = ODL_TB5_FRAME_VERSION | departure->path << ODL_TB5_PATH_SHIFT,
		.kind = ODL_KIND_IP,
		.length = cpu_to_le16(ODL_PIECE_HEADERS + length),
		.dst_host = cpu_to_le16(departure->lid),
		.src_host = cpu_to_le16(odl_host_lid(rail->cable->host)),
	};
	struct odl_piece *piece = odl_wire_begin(rail->wire, ODL_PIECE_HEADERS + length);

	*piece = (struct odl_piece) {
		.packet = cpu_to_le32(outlet->packet),
		.size = cpu_to_le32(skb->len),
		.stream = cpu_to_le16(odl_rail_number(rail) * ODL_TB5_PATHS + departure->path),
		.index = cpu_to_le16(outlet->piece++),
		.offloads = departure->offloads,
	};
	/* This fails only for memory that the processor cannot read. */
	if (skb_copy_bits(skb, offset, piece + 1, length)) {
		drop(take_first(rail));
		return;
	}
	odl_frame_split(&header, departure->ways);
	odl_wire_commit(rail->wire, &header);
	odl_count_sent(rail, &header);
	odl_transit_charge(rail, odl_frame_cost(&header));

	if (offset + length == skb->len) {
		DEV_STATS_INC(skb->dev, tx_packets);
		DEV_STATS_ADD(skb->dev, tx_bytes, skb->len);
		consume_skb(take_first(rail));
	}
}

void odl_outlet_init(struct odl_outlet *outlet)
{
	INIT_LIST_HEAD(&outlet->turn);
	__skb_queue_head_init(&outlet->packets);
	outlet->packet = get_random_u32();
}

/* Nothing else can reach the rail. */
void odl_outlet_purge(struct odl_rail *rail)
{
	local_bh_disable();
	while (!skb_queue_empty(&rail->outlet.packets))
		drop(take_first(rail));
	local_bh_enable();
}

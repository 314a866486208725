// SPDX-License-Identifier: GPL-2.0
/*
 * The order in which a link takes and gives up hardware.
 *
 * Up: start the rings, fill the receive ring, and enable the paths last.
 * Down: stop sending, let the queued frames leave, disable the paths, and only
 * then stop the rings. The other way round leaves a hop undrained, which in time
 * kills an ASM4242 until its power is cycled.
 */

#include <linux/delay.h>

#include "link.h"

/* Pairs that a direct ring leaves unasked: two rails of another cable, and thunderbolt-net on both. */
#define ODL_PAIRS_FOR_OTHERS	4

static enum odl_reason reserve_rail(struct odl_link *link)
{
	struct odl_tunnel *tunnel = &link->tunnels[link->rails];
	struct odl_wire *wire = &link->wires[link->rails];

	tunnel->out_hopid = tb_xdomain_alloc_out_hopid(link->xd, -1);
	if (tunnel->out_hopid < 0)
		return ODL_NO_HOPID;
	if (!odl_wire_alloc(wire, &link->cable->rails[link->rails], link->xd->tb->nhi)) {
		tb_xdomain_release_out_hopid(link->xd, tunnel->out_hopid);
		return ODL_NO_FREE_RING;
	}
	tunnel->tx = wire->tx.ring;
	tunnel->rx = wire->rx.ring;
	link->rails++;
	return ODL_NONE;
}

static void reserve_direct(struct odl_link *link)
{
	struct odl_tunnel *tunnel = &link->direct_tunnel;

	tunnel->out_hopid = tb_xdomain_alloc_out_hopid(link->xd, -1);
	if (tunnel->out_hopid < 0)
		return;
	if (!odl_direct_alloc(&link->direct, &link->cable->rails[0], link->xd->tb->nhi)) {
		tb_xdomain_release_out_hopid(link->xd, tunnel->out_hopid);
		return;
	}
	tunnel->tx = link->direct.tx.ring;
	tunnel->rx = link->direct.rx.ring;
}

/*
 * The core hands out the lowest free ring. Counting those above our latest
 * spares thunderbolt-net the moment in which a trial would hold the last pair.
 */
static int pairs_left(const struct odl_link *link)
{
	int hop = link->tunnels[link->rails - 1].tx->hop;

	if (odl_link_has_direct(link))
		hop = max(hop, link->direct_tunnel.tx->hop);
	return link->xd->tb->nhi->hop_count - 1 - hop;
}

/* Takes the rings and HopIDs that the login will offer. Only the first pair is a must. */
enum odl_reason odl_tunnels_reserve(struct odl_link *link)
{
	enum odl_reason failure = reserve_rail(link);

	if (failure)
		return failure;
	if (odl_params.direct_ring > 0)
		reserve_direct(link);
	while (link->rails < odl_params.rails && pairs_left(link) > odl_params.spare_ring &&
	       !reserve_rail(link))
		;
	if (link->rails > 1 && odl_params.spare_ring && !pairs_left(link))
		odl_tunnels_release(link, link->rails - 1);
	if (odl_params.direct_ring < 0 && pairs_left(link) > ODL_PAIRS_FOR_OTHERS)
		reserve_direct(link);
	return ODL_NONE;
}

/* Frees all rails but the first @keep. They are not connected. */
void odl_tunnels_release(struct odl_link *link, unsigned int keep)
{
	while (link->rails > keep) {
		odl_wire_free(&link->wires[--link->rails]);
		tb_xdomain_release_out_hopid(link->xd, link->tunnels[link->rails].out_hopid);
	}
}

/* Frees the direct ring, if there is one. It is not connected. */
void odl_tunnels_release_direct(struct odl_link *link)
{
	if (!odl_link_has_direct(link))
		return;
	odl_direct_free(&link->direct);
	tb_xdomain_release_out_hopid(link->xd, link->direct_tunnel.out_hopid);
	link->direct_tunnel.tx = NULL;
}

/*
 * The core's path functions crash on a domain that has been stopped, and do not
 * check. Unbinding the controller holds its lock, and waits for our workqueue.
 */
static bool lock_controller(struct tb *tb)
{
	while (!device_trylock(tb->dev.parent)) {
		if (!READ_ONCE(tb->root_switch))
			return false;
		msleep(20);
	}
	return true;
}

static int change_paths(struct odl_link *link, const struct odl_tunnel *tunnel, bool enable)
{
	int out = tunnel->out_hopid, tx = tunnel->tx->hop;
	int in = tunnel->in_hopid, rx = tunnel->rx->hop;
	struct tb *tb = link->xd->tb;
	int err;

	/* Stopping the domain has removed its tunnels. */
	if (!lock_controller(tb))
		return enable ? -ENODEV : 0;
	if (enable)
		err = tb_xdomain_enable_paths(link->xd, out, tx, in, rx);
	else
		err = tb_xdomain_disable_paths(link->xd, out, tx, in, rx);
	device_unlock(tb->dev.parent);
	return err;
}

static struct odl_wire *wire_of(struct odl_link *link, const struct odl_tunnel *tunnel)
{
	return tunnel == &link->direct_tunnel ? NULL : &link->wires[tunnel - link->tunnels];
}

static enum odl_reason connect_one(struct odl_link *link, struct odl_tunnel *tunnel, int wanted)
{
	int hopid = tb_xdomain_alloc_in_hopid(link->xd, wanted);
	struct odl_wire *wire = wire_of(link, tunnel);
	u16 peer_lid = odl_lid(link->peer.host);

	if (hopid < 0)
		return ODL_NO_HOPID;
	/* The core returns the next free id if the one asked for is taken. */
	tunnel->in_hopid = hopid;
	if (hopid != wanted)
		return ODL_NO_HOPID;
	if (wire ? odl_wire_start(wire, peer_lid, link->peer.window) :
		   odl_direct_start(&link->direct, peer_lid))
		return ODL_NO_MEMORY;
	if (change_paths(link, tunnel, true))
		return ODL_NO_PATH;
	tunnel->enabled = true;
	return ODL_NONE;
}

/* A path that holds frames takes the core 500 ms to disable, with the domain locked. */
static void drain_one(struct odl_link *link, struct odl_tunnel *tunnel)
{
	bool unplugged = READ_ONCE(link->xd->is_unplugged);
	struct odl_wire *wire = wire_of(link, tunnel);

	if (!tunnel->in_hopid || tunnel->drained)
		return;
	tunnel->drained = true;
	if (!wire) {
		odl_direct_drain(&link->direct, unplugged);
		return;
	}
	odl_rail_set_wire(wire->rail, NULL);
	if (!unplugged)
		odl_queue_drain(&wire->queue);
}

static void disconnect_one(struct odl_link *link, struct odl_tunnel *tunnel)
{
	struct odl_wire *wire = wire_of(link, tunnel);

	if (!tunnel->in_hopid)
		return;
	drain_one(link, tunnel);
	/* Even if the peer is unplugged: firmware counts the tunnel until it is disabled. */
	if (tunnel->enabled && change_paths(link, tunnel, false) && !READ_ONCE(link->stopped))
		dev_warn(&link->cable->dev, "the connection manager did not disable a path\n");
	tunnel->enabled = false;
	tunnel->drained = false;
	if (wire)
		odl_wire_stop(wire);
	else
		odl_direct_stop(&link->direct);
	tb_xdomain_release_in_hopid(link->xd, tunnel->in_hopid);
	tunnel->in_hopid = 0;
}

static void connect_direct(struct odl_link *link)
{
	if (!odl_link_has_direct(link) ||
	    (link->peer.direct_hopid &&
	     !connect_one(link, &link->direct_tunnel, link->peer.direct_hopid)))
		return;
	disconnect_one(link, &link->direct_tunnel);
	odl_tunnels_release_direct(link);
}

/*
 * Connects the rings that both ends offer in link->peer, and frees the rest. Any
 * but the first is given up if it fails: firmware allows one tunnel a peer.
 */
enum odl_reason odl_tunnels_connect(struct odl_link *link)
{
	enum odl_reason failure;
	unsigned int rail;

	odl_tunnels_release(link, link->peer.rails);
	for (rail = 0; rail < link->rails; rail++) {
		failure = connect_one(link, &link->tunnels[rail], link->peer.hopid[rail]);
		if (!failure)
			continue;
		disconnect_one(link, &link->tunnels[rail]);
		if (!rail)
			return failure;
		odl_tunnels_release(link, rail);
	}
	connect_direct(link);
	return ODL_NONE;
}

/* Stops sending, and waits for the frames that the controller holds. */
void odl_tunnels_drain(struct odl_link *link)
{
	unsigned int rail;

	drain_one(link, &link->direct_tunnel);
	for (rail = 0; rail < link->rails; rail++)
		drain_one(link, &link->tunnels[rail]);
}

/* The direct ring goes first, since processes wait for their pages. */
void odl_tunnels_disconnect(struct odl_link *link)
{
	unsigned int rail;

	disconnect_one(link, &link->direct_tunnel);
	odl_tunnels_drain(link);
	for (rail = 0; rail < link->rails; rail++)
		disconnect_one(link, &link->tunnels[rail]);
}

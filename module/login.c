// SPDX-License-Identifier: GPL-2.0
/*
 * The login, on the XDomain control channel. See docs/internals/module.md.
 *
 * There are no requests and replies. Each message carries the sender's whole
 * state, so a lost or repeated one does no harm. The handler only keeps the
 * latest message; the link's work item brings the hardware into line with it:
 *
 *   reserve rings -> connect to the peer's offer -> hear that it is ready
 *   -> see a probe answered on every rail -> up
 *
 * The work item runs on the domain's own workqueue, which runs one item at a
 * time. So it never overlaps the core's handling of an unplug, and cannot make a
 * tunnel after the core has swept them away. It also does the teardown, because
 * the service may be removed with the domain's lock held, which paths need. The
 * core flushes that workqueue before it gives a controller up.
 */

#include <linux/random.h>
#include <linux/slab.h>

#include "compat.h"
#include "host.h"
#include "link.h"

#define ODL_TICK_PROVING	msecs_to_jiffies(20)
#define ODL_TICK_ASKING		(HZ / 4)
#define ODL_TICK_UP		HZ
/* A transfer waits for a stuck direct ring to be stopped before it takes another way. */
#define ODL_TICK_DIRECT		(HZ / 4)
#define ODL_SILENCE		(3 * HZ)
/* Slow, because setting paths up again and again can hang an AMD transmit ring. */
#define ODL_RETRY		(3 * HZ)
/* How long a suspend waits for its turn on the domain's workqueue. */
#define ODL_SUSPEND_WAIT	(2 * HZ)

static bool is_offer(const struct odl_message *message)
{
	return message->version == ODL_LOGIN_VERSION && message->type == ODL_MESSAGE_LOGIN &&
	       message->epoch && odl_host_valid(message->host) &&
	       message->window && message->window <= S16_MAX && message->rails <= ODL_MAX_RAILS;
}

/* Only an end that is ready answers, and only one that is not asks, so this ends. */
static void announce(struct odl_link *link, bool has_mail)
{
	struct odl_message message = odl_message_compose(link, ODL_MESSAGE_LOGIN);
	/* Asking a silent peer occupies the domain's workqueue, and it will ask when it wakes. */
	bool early = time_before(jiffies, link->started_at + ODL_SILENCE);
	bool due;

	if (link->ready)
		due = has_mail && link->peer.flags & ODL_FLAG_ASKING;
	else
		due = time_after_eq(jiffies, link->said_at + (early ? ODL_TICK_ASKING : HZ));
	if (due || memcmp(&message, &link->said, sizeof(message)))
		odl_message_send(link, &message);
}

/* What is wrong with the peer's latest message, if anything. */
static enum odl_reason objection(const struct odl_link *link)
{
	const struct odl_message *peer = &link->peer;

	if (peer->version && peer->version != ODL_LOGIN_VERSION)
		return ODL_VERSION_MISMATCH;
	if (peer->type == ODL_MESSAGE_LOGOUT)
		return ODL_PEER_LOGOUT;
	if (!is_offer(peer))
		return ODL_NO_ANSWER;
	if (odl_lid(peer->host) == odl_lid(link->id))
		return ODL_HOST_ID_CLASH;
	if (!!(peer->flags & ODL_FLAG_E2E) != odl_params.e2e)
		return ODL_E2E_MISMATCH;
	return peer->rails ? ODL_NONE : ODL_PEER_FAILED;
}

/* Both ends have freed their extra rails by the time that they say so. */
static bool peer_is_ready(const struct odl_link *link)
{
	return link->peer.ready_for == link->epoch && link->peer.rails == link->rails &&
	       !!link->peer.direct_hopid == odl_link_has_direct(link);
}

static bool terms_hold(const struct odl_link *link)
{
	const struct odl_message *peer = &link->peer, *terms = &link->terms;

	return !objection(link) && peer->epoch == terms->epoch && peer->host == terms->host &&
	       peer->window == terms->window && peer->rails >= link->rails &&
	       !memcmp(peer->hopid, terms->hopid, link->rails * sizeof(*peer->hopid)) &&
	       (!odl_link_has_direct(link) || peer->direct_hopid == terms->direct_hopid) &&
	       (!link->ready || peer_is_ready(link));
}

static void hang_up(struct odl_link *link)
{
	mutex_lock(&link->lock);
	if (link->up && !link->stopped)
		odl_cable_set_state(link->cable, ODL_TB5_STATE_CONNECTING, ODL_NONE);
	mutex_unlock(&link->lock);
	link->up = false;
	link->ready = false;
	link->terms.epoch = 0;
	odl_tunnels_disconnect(link);
}

static void new_epoch(struct odl_link *link)
{
	link->epoch = get_random_u32() | 1;
	link->id = READ_ONCE(link->cable->host->id);
}

static void fail(struct odl_link *link, enum odl_reason failure)
{
	link->failure = failure;
	link->retry_at = jiffies + ODL_RETRY;
}

/* The rails before the first that does not pass @test. */
static unsigned int leading_rails(const struct odl_link *link,
				  bool (*test)(const struct odl_wire *), bool result)
{
	unsigned int rail = 0;

	while (rail < link->rails && test(&link->wires[rail]) == result)
		rail++;
	return rail;
}

/* Starts over if the direct ring is stuck: without it, if it has never worked. */
static void check_direct(struct odl_link *link)
{
	bool proven = READ_ONCE(link->direct.proven);

	if (!READ_ONCE(link->direct.dead)) {
		link->up = proven;
		return;
	}
	hang_up(link);
	new_epoch(link);
	if (!proven)
		odl_tunnels_release_direct(link);
}

/* Starts over if a rail has gone silent: without it, unless it is the first. */
static void check_rails(struct odl_link *link)
{
	unsigned int alive = leading_rails(link, odl_wire_dead, false);
	bool others_work = alive && !READ_ONCE(link->wires[0].unanswered);

	if (alive == link->rails) {
		link->up = leading_rails(link, odl_wire_proven, true) == link->rails;
		if (link->up)
			link->failure = ODL_NONE;
		if (link->up && odl_link_has_direct(link))
			check_direct(link);
		return;
	}
	/* Wait to see whether the first rail is dying too. */
	if (alive && !others_work)
		return;
	hang_up(link);
	new_epoch(link);
	if (alive) {
		odl_tunnels_release(link, alive);
		return;
	}
	/* Firmware from Titan Ridge on accepts a second tunnel, but supports only one. */
	if (!odl_wire_proven(&link->wires[0])) {
		odl_tunnels_release(link, 1);
		odl_tunnels_release_direct(link);
	}
	fail(link, ODL_NO_DATA);
}

static void try_connect(struct odl_link *link)
{
	enum odl_reason failure = link->rails ? ODL_NONE : odl_tunnels_reserve(link);

	if (!failure && !objection(link)) {
		failure = odl_tunnels_connect(link);
		if (!failure)
			link->terms = link->peer;
	}
	if (failure)
		fail(link, failure);
	else if (link->failure != ODL_NO_DATA)
		link->failure = ODL_NONE;
}

/* Whether it falls to this end to cure a clash: it minds less, or else has the higher UUID. */
static bool must_give_way(const struct odl_link *link)
{
	const u32 mask = ODL_FLAG_ID_IN_USE | ODL_FLAG_ID_GIVEN;
	u32 ours = odl_message_compose(link, ODL_MESSAGE_LOGIN).flags & mask;
	u32 theirs = link->peer.flags & mask;
	const struct tb_xdomain *xd = link->xd;

	/* No id would help a host that is cabled to itself. */
	if (ours == ODL_FLAG_ID_GIVEN || odl_host_has_controller(link->cable->host, xd->remote_uuid))
		return false;
	if (ours != theirs)
		return ours < theirs;
	return memcmp(xd->local_uuid, xd->remote_uuid, UUID_SIZE) > 0;
}

/* Starts over if the host's id has changed. Changes it if a neighbour has more right to its LID. */
static void follow_id(struct odl_link *link)
{
	struct odl_host *host = link->cable->host;

	if (link->id == READ_ONCE(host->id) && objection(link) == ODL_HOST_ID_CLASH &&
	    must_give_way(link))
		odl_host_set_id(host, odl_derive_id(link->id, link->xd->local_uuid));
	if (link->id != READ_ONCE(host->id)) {
		hang_up(link);
		new_epoch(link);
	}
}

static void advance(struct odl_link *link)
{
	unsigned int i;

	if (link->terms.epoch && !terms_hold(link))
		hang_up(link);
	follow_id(link);
	/* A firmware connection manager sets is_unplugged for a while after a resume. */
	if (!link->terms.epoch && !READ_ONCE(link->xd->is_unplugged) &&
	    (!link->failure || time_after_eq(jiffies, link->retry_at)))
		try_connect(link);
	if (!link->terms.epoch)
		return;

	if (!link->ready && peer_is_ready(link)) {
		link->ready = true;
		for (i = 0; i < link->rails; i++)
			odl_wire_open(&link->wires[i]);
	}
	if (link->ready)
		check_rails(link);
}

static enum odl_reason reason_of(const struct odl_link *link)
{
	enum odl_reason reason = objection(link);

	if (link->up)
		return ODL_NONE;
	if (link->failure)
		return link->failure;
	if (reason == ODL_NO_ANSWER && time_before(jiffies, link->started_at + ODL_SILENCE))
		return ODL_NONE;
	if (!reason && link->peer.flags & ODL_FLAG_FAILED)
		return ODL_PEER_FAILED;
	return reason;
}

/* Under link->lock. */
static void report(const struct odl_link *link)
{
	enum odl_reason reason = reason_of(link);
	struct odl_cable *cable = link->cable;
	u32 state = ODL_TB5_STATE_CONNECTING;

	mutex_lock(&cable->lock);
	cable->info.lane_gbps = READ_ONCE(link->xd->link_speed);
	cable->info.lanes = odl_tx_lanes(link->xd);
	if (link->peer.version)
		cable->peer_version = link->peer.version;
	if (link->up) {
		WRITE_ONCE(cable->info.peer_host, link->terms.host);
		WRITE_ONCE(cable->info.rails, link->rails);
		cable->has_direct_ring = odl_link_has_direct(link);
	}
	mutex_unlock(&cable->lock);

	if (link->up)
		state = ODL_TB5_STATE_UP;
	else if (reason >= ODL_NO_FREE_RING)
		state = ODL_TB5_STATE_FAILED;
	odl_cable_set_state(cable, state, reason);
}

/*
 * Our frames leave while the peer's paths still take them. Sending the logout
 * then gives the peer the time to do the same.
 */
static void log_out(struct odl_link *link)
{
	struct odl_message logout;

	odl_tunnels_drain(link);
	if (link->epoch) {
		logout = odl_message_compose(link, ODL_MESSAGE_LOGOUT);
		odl_message_send(link, &logout);
	}
	link->epoch = 0;
	hang_up(link);
	odl_tunnels_release(link, 0);
	odl_tunnels_release_direct(link);
}

static unsigned long next_tick(const struct odl_link *link)
{
	if (link->up)
		return odl_link_has_direct(link) ? ODL_TICK_DIRECT : ODL_TICK_UP;
	return link->ready ? ODL_TICK_PROVING : ODL_TICK_ASKING;
}

static void link_work(struct work_struct *work)
{
	struct odl_link *link = container_of(work, struct odl_link, work.work);
	bool has_mail, stopped;

	if (READ_ONCE(link->stopped)) {
		log_out(link);
		complete_all(&link->logged_out);
		return;
	}
	has_mail = odl_message_take(link);
	advance(link);

	mutex_lock(&link->lock);
	stopped = link->stopped;
	if (!stopped) {
		report(link);
		queue_delayed_work(link->xd->tb->wq, &link->work, next_tick(link));
	}
	mutex_unlock(&link->lock);
	if (!stopped)
		announce(link, has_mail);
}

void odl_link_wake(struct odl_link *link)
{
	mod_delayed_work(link->xd->tb->wq, &link->work, 0);
}

static void link_reap(struct work_struct *work)
{
	struct odl_link *link = container_of(work, struct odl_link, reaper);

	flush_delayed_work(&link->work);
	odl_cable_close(link->cable);
	tb_xdomain_put(link->xd);
	kfree(link);
}

struct odl_link *odl_link_create(struct tb_xdomain *xd, struct odl_cable *cable)
{
	struct odl_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	link->xd = tb_xdomain_get(xd);
	link->cable = odl_cable_open(cable->index);
	INIT_DELAYED_WORK(&link->work, link_work);
	INIT_WORK(&link->reaper, link_reap);
	init_completion(&link->logged_out);
	INIT_LIST_HEAD(&link->node);
	mutex_init(&link->lock);
	return link;
}

/* For a new or suspended link, whose work item is not running. */
void odl_link_start(struct odl_link *link)
{
	new_epoch(link);
	memset(&link->peer, 0, sizeof(link->peer));
	link->failure = ODL_NONE;
	link->started_at = jiffies;
	link->stopped = false;
	reinit_completion(&link->logged_out);

	odl_message_listen(link);
	odl_link_wake(link);
}

/* Leaves the cable in its last state from this link, and has the work item log out. */
static void link_stop(struct odl_link *link, u32 state, enum odl_reason reason)
{
	odl_message_ignore(link);
	mutex_lock(&link->lock);
	odl_cable_set_state(link->cable, state, reason);
	WRITE_ONCE(link->stopped, true);
	odl_link_wake(link);
	mutex_unlock(&link->lock);
}

/*
 * Logs out and releases the hardware, until odl_link_start().
 *
 * The caller holds the service's lock. An item ahead of ours on the workqueue
 * may be waiting for that lock, to remove the service; then we log out here.
 */
void odl_link_suspend(struct odl_link *link)
{
	link_stop(link, ODL_TB5_STATE_CONNECTING, ODL_SUSPENDED);
	wait_for_completion_timeout(&link->logged_out, ODL_SUSPEND_WAIT);
	cancel_delayed_work_sync(&link->work);
	log_out(link);
}

/* Does not wait. The hardware is released before any later link of this controller starts. */
void odl_link_destroy(struct odl_link *link)
{
	link_stop(link, ODL_TB5_STATE_UNPLUGGED, ODL_NONE);
	queue_work(odl_wq, &link->reaper);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The login, on the XDomain control channel. See docs/module.md.
 *
 * There are no requests and replies. Each message carries the sender's whole
 * state, so a lost or repeated one does no harm and nothing ever waits for the
 * peer. The handler only keeps the latest message; the link's work item brings
 * the hardware into line with it:
 *
 *   reserve rings -> connect to the peer's offer -> hear that it is ready
 *   -> see a probe answered on every rail -> up
 */

#include <linux/random.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>

#include "compat.h"
#include "link.h"

#define ODL_TICK_PROVING	msecs_to_jiffies(20)
#define ODL_TICK_ASKING		(HZ / 4)
#define ODL_TICK_UP		HZ
#define ODL_SILENCE		(3 * HZ)
/* Slow, because setting paths up again and again can hang an AMD transmit ring. */
#define ODL_RETRY		(3 * HZ)

const uuid_t odl_protocol_uuid =
	UUID_INIT(0x7d3b1c52, 0x9e64, 0x4f0a, 0xb1, 0x8d, 0x6f, 0x64, 0x6c, 0x74, 0x62, 0x35);

static DEFINE_SPINLOCK(links_lock);
static LIST_HEAD(links);

/* Runs in the control ring's work item, for every cable. */
static int handle_message(const void *buf, size_t size, void *data)
{
	struct odl_message message = {};
	struct odl_link *link;
	u64 route;

	if (size < offsetofend(struct odl_message, version))
		return 1;
	memcpy(&message, buf, min(size, sizeof(message)));
	if (!message.version || (message.version == ODL_LOGIN_VERSION && size < sizeof(message)))
		return 1;
	/* The router has put in our way to the sender, and set the top bit. */
	route = ((u64)message.route_hi << 32 | message.route_lo) & ~BIT_ULL(63);

	spin_lock(&links_lock);
	list_for_each_entry(link, &links, node) {
		if (route != link->xd->route || !uuid_equal(&message.to, link->xd->local_uuid) ||
		    !uuid_equal(&message.from, link->xd->remote_uuid))
			continue;
		link->inbox = message;
		link->has_mail = true;
		mod_delayed_work(odl_wq, &link->work, 0);
	}
	spin_unlock(&links_lock);
	return 1;
}

static bool is_offer(const struct odl_message *message)
{
	return message->version == ODL_LOGIN_VERSION && message->type == ODL_MESSAGE_LOGIN &&
	       message->epoch && odl_host_valid(message->host) &&
	       message->window && message->window <= S16_MAX && message->rails <= ODL_MAX_RAILS;
}

static bool take_mail(struct odl_link *link)
{
	bool has_mail;

	spin_lock(&links_lock);
	has_mail = link->has_mail;
	if (has_mail)
		link->peer = link->inbox;
	link->has_mail = false;
	spin_unlock(&links_lock);
	return has_mail;
}

static struct odl_message compose(const struct odl_link *link, u32 type)
{
	struct odl_message message = {
		.route_hi = upper_32_bits(link->xd->route),
		.route_lo = lower_32_bits(link->xd->route),
		.length_sn = (sizeof(message) - offsetof(struct odl_message, protocol)) / 4,
		.protocol = odl_protocol_uuid,
		.from = *link->xd->local_uuid,
		.to = *link->xd->remote_uuid,
		.version = ODL_LOGIN_VERSION,
		.type = type,
		.host = link->cable->info.host,
		.epoch = link->epoch,
		.ready_for = link->terms.epoch,
		.flags = (link->ready ? 0 : ODL_FLAG_ASKING) |
			 (odl_params.e2e ? ODL_FLAG_E2E : 0) |
			 (link->failure ? ODL_FLAG_FAILED : 0),
		.window = odl_wire_local_window(),
		.rails = link->rails,
	};
	unsigned int i;

	for (i = 0; i < link->rails; i++)
		message.hopid[i] = link->tunnels[i].out_hopid;
	return message;
}

/* thunderbolt-net's requests have this packet type too, so every router passes it. */
static void say(struct odl_link *link, const struct odl_message *message)
{
	tb_xdomain_response(link->xd, message, sizeof(*message), TB_CFG_PKG_XDOMAIN_RESP);
	link->said = *message;
	link->said_at = jiffies;
}

/* Only an end that is ready answers, and only one that is not asks, so this ends. */
static void announce(struct odl_link *link, bool has_mail)
{
	struct odl_message message = compose(link, ODL_MESSAGE_LOGIN);
	bool due;

	if (link->ready)
		due = has_mail && link->peer.flags & ODL_FLAG_ASKING;
	else
		due = time_after_eq(jiffies, link->said_at + ODL_TICK_ASKING);
	if (due || memcmp(&message, &link->said, sizeof(message)))
		say(link, &message);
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
	if (odl_lid(peer->host) == odl_lid(link->cable->info.host))
		return ODL_HOST_ID_CLASH;
	if (!!(peer->flags & ODL_FLAG_E2E) != odl_params.e2e)
		return ODL_E2E_MISMATCH;
	return peer->rails ? ODL_NONE : ODL_PEER_FAILED;
}

/* Both ends have freed their extra rails by the time that they say so. */
static bool peer_is_ready(const struct odl_link *link)
{
	return link->peer.ready_for == link->epoch && link->peer.rails == link->rails;
}

static bool terms_hold(const struct odl_link *link)
{
	const struct odl_message *peer = &link->peer, *terms = &link->terms;

	return !objection(link) && peer->epoch == terms->epoch && peer->host == terms->host &&
	       peer->window == terms->window && peer->rails >= link->rails &&
	       !memcmp(peer->hopid, terms->hopid, link->rails * sizeof(*peer->hopid)) &&
	       (!link->ready || peer_is_ready(link));
}

static void hang_up(struct odl_link *link)
{
	if (link->up)
		odl_cable_set_state(link->cable, ODL_TB5_STATE_CONNECTING, ODL_NONE);
	link->up = false;
	link->ready = false;
	link->terms.epoch = 0;
	odl_tunnels_disconnect(link);
}

static void new_epoch(struct odl_link *link)
{
	link->epoch = get_random_u32() | 1;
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

	while (rail < link->rails && test(&link->tunnels[rail].wire) == result)
		rail++;
	return rail;
}

/* Starts over if a rail has gone silent: without it, unless it is the first. */
static void check_rails(struct odl_link *link)
{
	unsigned int alive = leading_rails(link, odl_wire_dead, false);
	bool others_work = alive && !READ_ONCE(link->tunnels[0].wire.unanswered);

	if (alive == link->rails) {
		link->up = leading_rails(link, odl_wire_proven, true) == link->rails;
		if (link->up)
			link->failure = ODL_NONE;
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
	if (!odl_wire_proven(&link->tunnels[0].wire))
		odl_tunnels_release(link, 1);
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

static void advance(struct odl_link *link)
{
	unsigned int i;

	if (link->terms.epoch && !terms_hold(link))
		hang_up(link);
	if (!link->gone && !link->terms.epoch &&
	    (!link->failure || time_after_eq(jiffies, link->retry_at)))
		try_connect(link);
	if (link->gone || !link->terms.epoch)
		return;

	if (!link->ready && peer_is_ready(link)) {
		link->ready = true;
		for (i = 0; i < link->rails; i++)
			odl_wire_open(&link->tunnels[i].wire);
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
		cable->info.peer_host = link->terms.host;
		cable->info.rails = link->rails;
	}
	mutex_unlock(&cable->lock);

	if (link->up)
		state = ODL_TB5_STATE_UP;
	else if (reason >= ODL_NO_FREE_RING)
		state = ODL_TB5_STATE_FAILED;
	odl_cable_set_state(cable, state, reason);
}

static void link_work(struct work_struct *work)
{
	struct odl_link *link = container_of(work, struct odl_link, work.work);
	bool has_mail = false;

	mutex_lock(&link->lock);
	if (!link->gone) {
		has_mail = take_mail(link);
		advance(link);
	}
	/* It may have gone while the lock was dropped. */
	if (!link->gone) {
		report(link);
		announce(link, has_mail);
		queue_delayed_work(odl_wq, &link->work, link->up ? ODL_TICK_UP :
				   link->ready ? ODL_TICK_PROVING : ODL_TICK_ASKING);
	}
	mutex_unlock(&link->lock);
}

static void link_reap(struct work_struct *work)
{
	struct odl_link *link = container_of(work, struct odl_link, reaper);

	cancel_delayed_work_sync(&link->work);
	tb_xdomain_put(link->xd);
	kfree(link);
}

struct odl_link *odl_link_create(struct tb_xdomain *xd, struct odl_cable *cable)
{
	struct odl_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	link->xd = tb_xdomain_get(xd);
	link->cable = cable;
	INIT_DELAYED_WORK(&link->work, link_work);
	INIT_WORK(&link->reaper, link_reap);
	INIT_LIST_HEAD(&link->node);
	mutex_init(&link->lock);
	return link;
}

/* For a new or suspended link, whose work item is not running. */
void odl_link_start(struct odl_link *link)
{
	new_epoch(link);
	memset(&link->peer, 0, sizeof(link->peer));
	link->has_mail = false;
	link->failure = ODL_NONE;
	link->started_at = jiffies;

	spin_lock(&links_lock);
	list_move(&link->node, &links);
	spin_unlock(&links_lock);
	mod_delayed_work(odl_wq, &link->work, 0);
}

static void link_stop(struct odl_link *link, bool for_good)
{
	bool unplugged = READ_ONCE(link->xd->is_unplugged);
	struct odl_message logout;

	spin_lock(&links_lock);
	list_del_init(&link->node);
	spin_unlock(&links_lock);
	/* An unplug holds the domain's lock, which the work item may be waiting for. */
	if (!unplugged || !for_good)
		cancel_delayed_work_sync(&link->work);

	mutex_lock(&link->lock);
	link->gone = for_good;
	link->up = false;
	if (for_good)
		odl_cable_set_state(link->cable, ODL_TB5_STATE_UNPLUGGED, ODL_NONE);
	else
		odl_cable_set_state(link->cable, ODL_TB5_STATE_CONNECTING, ODL_SUSPENDED);
	if (link->epoch && !unplugged) {
		logout = compose(link, ODL_MESSAGE_LOGOUT);
		say(link, &logout);
	}
	link->epoch = 0;
	hang_up(link);
	odl_tunnels_release(link, 0);
	mutex_unlock(&link->lock);
}

/* Logs out and releases the hardware, until odl_link_start(). */
void odl_link_suspend(struct odl_link *link)
{
	link_stop(link, false);
}

/* On return the link holds no hardware and leaves its cable alone. */
void odl_link_destroy(struct odl_link *link)
{
	link_stop(link, true);
	queue_work(odl_wq, &link->reaper);
}

static struct tb_protocol_handler handler = {
	.uuid = &odl_protocol_uuid,
	.callback = handle_message,
};

int odl_login_init(void)
{
	return tb_register_protocol_handler(&handler);
}

void odl_login_exit(void)
{
	tb_unregister_protocol_handler(&handler);
	/* The core does not wait for a running handler. Ours never sleeps, so let it finish. */
	synchronize_rcu();
}

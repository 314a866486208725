// SPDX-License-Identifier: GPL-2.0
/* Sends and receives the login's messages, on the XDomain control channel. */

#include <linux/rcupdate.h>

#include "host.h"
#include "link.h"

/* Twice the time that the core gives a router to answer. */
#define ODL_ERROR_WAIT_MS	200

const uuid_t odl_protocol_uuid =
	UUID_INIT(0x7d3b1c52, 0x9e64, 0x4f0a, 0xb1, 0x8d, 0x6f, 0x64, 0x6c, 0x74, 0x62, 0x35);

static DEFINE_SPINLOCK(links_lock);
static LIST_HEAD(links);

/*
 * Runs in the control ring's work item, for every cable. Returning 0 lets the
 * core offer the message to odl_message_send() as its reply.
 */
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
		odl_link_wake(link);
	}
	spin_unlock(&links_lock);
	return 0;
}

void odl_message_listen(struct odl_link *link)
{
	spin_lock(&links_lock);
	link->has_mail = false;
	list_move(&link->node, &links);
	spin_unlock(&links_lock);
}

void odl_message_ignore(struct odl_link *link)
{
	spin_lock(&links_lock);
	list_del_init(&link->node);
	spin_unlock(&links_lock);
}

/* Has every link that is running look at its host's id. */
void odl_message_wake_all(void)
{
	struct odl_link *link;

	spin_lock(&links_lock);
	list_for_each_entry(link, &links, node)
		odl_link_wake(link);
	spin_unlock(&links_lock);
}

/* Makes the latest message link->peer, and returns whether there was a new one. */
bool odl_message_take(struct odl_link *link)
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

/* They matter only before the login, and a change of them afterwards would cost a message. */
static u32 id_flags(const struct odl_link *link)
{
	const struct odl_host *host = link->cable->host;

	if (link->terms.epoch)
		return 0;
	if (READ_ONCE(host->id_given))
		return ODL_FLAG_ID_GIVEN;
	return READ_ONCE(host->cables_up) ? ODL_FLAG_ID_IN_USE : 0;
}

struct odl_message odl_message_compose(const struct odl_link *link, u32 type)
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
		.host = link->id,
		.epoch = link->epoch,
		.ready_for = link->terms.epoch,
		.flags = (link->ready ? 0 : ODL_FLAG_ASKING) |
			 (odl_params.e2e ? ODL_FLAG_E2E : 0) |
			 (link->failure ? ODL_FLAG_FAILED : 0) | id_flags(link),
		.window = odl_wire_local_window(),
		.rails = link->rails,
		.direct_hopid = odl_link_has_direct(link) ? link->direct_tunnel.out_hopid : 0,
	};
	unsigned int i;

	for (i = 0; i < link->rails; i++)
		message.hopid[i] = link->tunnels[i].out_hopid;
	return message;
}

/*
 * A router answers a packet for a dead cable with an error, and the core hands
 * an error to whichever request is waiting, such as the next read of a path. So
 * each message goes as a request, which waits for that error, for any message
 * from the peer, or for the timeout. The outcome does not matter.
 *
 * thunderbolt-net's requests have this packet type too, so every router passes it.
 */
void odl_message_send(struct odl_link *link, const struct odl_message *message)
{
	/* The core may read a request, and write its reply, after the call has timed out. */
	link->said = *message;
	link->said_at = jiffies;
	if (READ_ONCE(link->xd->is_unplugged))
		return;
	tb_xdomain_request(link->xd, &link->said, sizeof(link->said), TB_CFG_PKG_XDOMAIN_RESP,
			   &link->reply, sizeof(link->reply), TB_CFG_PKG_XDOMAIN_RESP,
			   ODL_ERROR_WAIT_MS);
}

static struct tb_protocol_handler handler = {
	.uuid = &odl_protocol_uuid,
	.callback = handle_message,
};

int odl_messages_init(void)
{
	return tb_register_protocol_handler(&handler);
}

void odl_messages_exit(void)
{
	tb_unregister_protocol_handler(&handler);
	/* The core does not wait for a running handler. Ours never sleeps, but may be preempted. */
	synchronize_rcu_tasks();
}

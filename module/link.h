/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ODL_LINK_H
#define ODL_LINK_H

#include <linux/completion.h>

#include "direct.h"

#define ODL_MESSAGE_LOGIN	1
#define ODL_MESSAGE_LOGOUT	2

#define ODL_FLAG_ASKING		BIT(0)	/* the sender has not heard that we are ready */
#define ODL_FLAG_E2E		BIT(1)
#define ODL_FLAG_FAILED		BIT(2)	/* the sender's own controller is at fault */
/* These two say how much the sender would mind changing its id. The higher minds more. */
#define ODL_FLAG_ID_IN_USE	BIT(3)	/* another of its cables is up */
#define ODL_FLAG_ID_GIVEN	BIT(4)	/* by the parameter host_id */

/**
 * struct odl_message - all that one end has to say; see docs/internals/module.md
 * @route_hi: the XDomain header, as the core expects it
 * @route_lo: likewise
 * @length_sn: likewise
 * @protocol: odl_protocol_uuid
 * @from: the sender's controller; routes repeat between controllers
 * @to: the receiver's controller
 * @version: ODL_LOGIN_VERSION. Every version keeps the fields up to here.
 * @type: ODL_MESSAGE_*
 * @host: the sender's host id
 * @epoch: random and not 0; a new one means that the sender has started over
 * @ready_for: the receiver's epoch once the sender can receive from it, else 0
 * @flags: ODL_FLAG_*
 * @window: frames that each of the sender's receive rings can take
 * @rails: ring pairs that the sender holds
 * @hopid: the HopID that each of them transmits on
 * @direct_hopid: that of its direct ring, or 0 if it holds none
 *
 * The core sends each 32-bit word in network order.
 */
struct odl_message {
	u32 route_hi;
	u32 route_lo;
	u32 length_sn;
	uuid_t protocol;
	uuid_t from;
	uuid_t to;
	u32 version;
	u32 type;
	u32 host;
	u32 epoch;
	u32 ready_for;
	u32 flags;
	u32 window;
	u32 rails;
	u32 hopid[ODL_MAX_RAILS];
	u32 direct_hopid;
};

/**
 * struct odl_tunnel - the paths of a ring pair through the fabric
 * @tx: the transmit ring, or NULL while there is no pair
 * @rx: the receive ring
 * @out_hopid: ours, held as long as the rings
 * @in_hopid: the peer's, or 0 while it is not reserved
 * @enabled: the paths are enabled
 * @drained: the rail has given the rings back, and its frames have had their time to leave
 */
struct odl_tunnel {
	struct tb_ring *tx;
	struct tb_ring *rx;
	int out_hopid;
	int in_hopid;
	bool enabled;
	bool drained;
};

/**
 * struct odl_link - one binding to a peer's service
 * @xd: the peer, with a reference
 * @cable: the device, with a reference. Once @stopped, its state is not ours to set.
 * @work: runs the login and the logout, on the domain's workqueue
 * @reaper: frees the link once @work has finished
 * @node: in the list of links that hear messages
 * @inbox: the latest message. Under that list's lock, like @node.
 * @has_mail: @work has not seen @inbox yet. Likewise.
 * @lock: guards @stopped, and is never held while the core is called
 * @stopped: the service has been removed or suspended
 * @logged_out: @work has released the hardware since @stopped was set
 * @wires: the rails' hardware. This and the rest belong to @work.
 * @tunnels: their paths
 * @rails: how many of @wires hold rings
 * @direct: the direct ring
 * @direct_tunnel: its paths, which say whether it holds rings
 * @epoch: ours
 * @id: our host id when @epoch began
 * @peer: the peer's latest message; its version is 0 before the first
 * @terms: the message that the tunnels were set up for; its epoch is 0 if they are not
 * @ready: the peer is ready for us too
 * @up: frames have crossed every rail
 * @failure: what last went wrong at this end
 * @retry_at: when to try again after @failure
 * @started_at: when the login began
 * @said: our latest message
 * @said_at: when it went
 * @reply: where the core puts what it takes for the answer; never read
 */
struct odl_link {
	struct tb_xdomain *xd;
	struct odl_cable *cable;
	struct delayed_work work;
	struct work_struct reaper;
	struct list_head node;
	struct odl_message inbox;
	bool has_mail;

	struct mutex lock; /* see above */
	bool stopped;
	struct completion logged_out;

	struct odl_wire wires[ODL_MAX_RAILS];
	struct odl_tunnel tunnels[ODL_MAX_RAILS];
	unsigned int rails;
	struct odl_direct direct;
	struct odl_tunnel direct_tunnel;
	u32 epoch;
	u32 id;
	struct odl_message peer;
	struct odl_message terms;
	bool ready;
	bool up;
	enum odl_reason failure;
	unsigned long retry_at;
	unsigned long started_at;
	struct odl_message said;
	unsigned long said_at;
	struct odl_message reply;
};

static inline bool odl_link_has_direct(const struct odl_link *link)
{
	return link->direct_tunnel.tx;
}

/* tunnel.c */
enum odl_reason odl_tunnels_reserve(struct odl_link *link);
enum odl_reason odl_tunnels_connect(struct odl_link *link);
void odl_tunnels_drain(struct odl_link *link);
void odl_tunnels_disconnect(struct odl_link *link);
void odl_tunnels_release(struct odl_link *link, unsigned int keep);
void odl_tunnels_release_direct(struct odl_link *link);

/* message.c */
extern const uuid_t odl_protocol_uuid;
int odl_messages_init(void);
void odl_messages_exit(void);
void odl_message_listen(struct odl_link *link);
void odl_message_ignore(struct odl_link *link);
void odl_message_wake_all(void);
bool odl_message_take(struct odl_link *link);
struct odl_message odl_message_compose(const struct odl_link *link, u32 type);
void odl_message_send(struct odl_link *link, const struct odl_message *message);

/* login.c */
struct odl_link *odl_link_create(struct tb_xdomain *xd, struct odl_cable *cable);
void odl_link_start(struct odl_link *link);
void odl_link_wake(struct odl_link *link);
void odl_link_suspend(struct odl_link *link);
void odl_link_destroy(struct odl_link *link);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The driver has a lasting half and a passing half.
 *
 * A host (host.h) has an id, a route table and cables. A cable (cable.c) is one
 * /dev/odl_tb5_N. It has rails (rail.c), and each rail has ports (port.c). All
 * of them outlive an unplug.
 *
 * A link (link.h) is one binding to the peer's Thunderbolt service. It owns
 * the hardware, and lends each rail a wire (wire.h) while the peer is logged in.
 *
 * Locks nest in this order: link->lock, the table of cables, the table of hosts,
 * host->lock, cable->lock, rail->tx_lock, rail->rx_lock, a pin's lock,
 * host->ports_lock, and last a port's rx_lock, host->queues_lock or a fair queue's
 * lock. Whoever holds a rail's lock only ever tries for another rail's. Spinlocks
 * are held with bottom halves off, and never in a hard interrupt.
 */
#ifndef ODL_H
#define ODL_H

#include <linux/device.h>
#include <linux/eventfd.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/kfifo.h>
#include <linux/mutex.h>
#include <linux/skbuff.h>
#include <linux/spinlock.h>
#include <linux/uidgid.h>
#include <linux/uuid.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "fair.h"

#define ODL_LOGIN_VERSION	3
#define ODL_MAX_CABLES		64
#define ODL_MAX_RAILS		2
#define ODL_MAX_LID		0xbfff

struct odl_direct;
struct odl_host;
struct odl_ib;
struct odl_wire;

/* The module's parameters; main.c describes them. Constant once loaded, but for host_id. */
struct odl_params {
	unsigned int loopback;
	unsigned int ring_size;
	unsigned int tx_depth;
	unsigned int tx_queue_us;
	unsigned int poll_grace_us;
	unsigned int rails;
	unsigned int max_ports;
	unsigned int user_memory_mb;
	unsigned int protocol;
	unsigned int host_id;
	int direct_ring;
	bool spare_ring;
	bool e2e;
	bool host_per_controller;
};

/* Why a cable is not up. Those from ODL_NO_FREE_RING on are failures. */
enum odl_reason {
	ODL_NONE,
	ODL_NO_ANSWER,
	ODL_PEER_LOGOUT,
	ODL_SUSPENDED,
	ODL_NO_FREE_RING,
	ODL_NO_HOPID,
	ODL_NO_MEMORY,
	ODL_NO_PATH,
	ODL_NO_DATA,
	ODL_PEER_FAILED,
	ODL_VERSION_MISMATCH,
	ODL_E2E_MISMATCH,
	ODL_HOST_ID_CLASH,
	ODL_UPSTREAM_PEER,
};

/* docs/module.md defines each counter. */
struct odl_stats {
	/* Under the rail's tx_lock. */
	u64 tx_frames;
	u64 tx_bytes;
	u64 tx_dropped;
	u64 tx_errors;
	u64 tx_credit_stalls;
	u64 tx_copied_bytes;
	u64 tx_direct_bytes;
	u64 local_frames;
	u64 local_bytes;
	u64 forwarded_frames;
	u64 forwarded_bytes;
	/* Under its rx_lock. */
	u64 rx_frames ____cacheline_aligned;
	u64 rx_bytes;
	u64 rx_dropped;
	u64 rx_no_port;
	u64 rx_crc_errors;
	u64 rx_errors;
	u64 rx_lost;
	u64 rx_cable_frames;
	u64 rx_copied_bytes;
	u64 rx_placed_bytes;
	u64 rx_direct_bytes;
	u64 rx_refused;
	u64 rx_broken_runs;
	u64 transit_no_route;
	u64 transit_expired;
	/* Under its transit queue's lock. */
	u64 transit_marked;
	u64 transit_dropped;
	/* Each has one writer: an interrupt, or the work item. */
	u64 interrupts;
	u64 tx_interrupts;
	u64 direct_interrupts;
	u64 direct_tx_interrupts;
	u64 worker_runs;
};

/**
 * struct odl_outlet - odl0's packets that wait for a rail
 * @turn: the place in rail->senders; empty when there is nothing to send
 * @packets: the packets
 * @bytes: the memory that they take
 * @packet: the first one's number
 * @piece: how many of its frames have left
 */
struct odl_outlet {
	struct list_head turn;
	struct sk_buff_head packets;
	unsigned int bytes;
	u32 packet;
	u16 piece;
};

/**
 * struct odl_rail - the ports that share one ring pair
 * @cable: the owner
 * @ports: by number. Added under cable->lock; removed under all three locks.
 * @wire: the hardware, or NULL. Changed under both spinlocks.
 * @direct: the direct ring, or NULL. Changed under both, and host->queues_lock.
 * @has_orders: the direct ring may have frames to send
 * @jobs: the fetches that the rail sends bytes for. Under host->queues_lock.
 * @work: moves frames when no caller does
 * @timer: runs @work in case an interrupt was lost, or a poller has stopped
 * @attended: a process spins on the rail. Set under @tx_lock, with @timer; cleared anywhere.
 * @renew_at: when a poll should next put @timer off, in nanoseconds. Set under @tx_lock.
 * @tx_lock: guards the fields down to @rx_lock, and the ports' transmit sides
 * @up: frames for the peer may be sent
 * @backlog: more than @transit waits to be sent; also read as a hint without the lock
 * @only_port: the port, if there is exactly one
 * @senders: the ports that may have frames, and @outlet and @jobs_turn, in the order of their turns
 * @outlet: odl0's packets
 * @jobs_turn: the place of @jobs in @senders
 * @interval: the timer's latest delay, in nanoseconds
 * @moved: the sum of the wire's frame numbers when @work last ran
 * @own_start: when this host's next frame is due, in the virtual time of @transit
 * @transit_at: when a frame from another rail last left, in jiffies
 * @rx_lock: guards the wire's receive side, and keeps @ports alive
 * @notices: PORT_GONE frames for the peer; in under @rx_lock, out under @tx_lock
 * @transit: frames from other rails; in under its own lock alone, out under @tx_lock too
 * @stats: the counters
 */
struct odl_rail {
	struct odl_cable *cable;
	struct xarray ports;
	struct odl_wire *wire;
	struct odl_direct *direct;
	bool has_orders;
	struct list_head jobs;
	struct work_struct work;
	struct hrtimer timer;
	bool attended;
	u64 renew_at;

	spinlock_t tx_lock ____cacheline_aligned; /* see above */
	bool up;
	bool backlog;
	struct odl_port *only_port;
	struct list_head senders;
	struct odl_outlet outlet;
	struct list_head jobs_turn;
	u64 interval;
	u16 moved;
	u64 own_start;
	unsigned long transit_at;

	spinlock_t rx_lock ____cacheline_aligned; /* see above */
	DECLARE_KFIFO(notices, struct odl_tb5_frame, 256);

	struct odl_fair transit ____cacheline_aligned;
	struct odl_stats stats;
};

/**
 * struct odl_cable - a pair of controllers, or a loopback device
 * @dev: the class device; its release frees the cable
 * @index: the N of odl_tb5_N
 * @host: the host that it ends at
 * @loopback: there is no cable
 * @users: open files and links. Under the table's lock.
 * @linked: a link drives the cable. Under the table's lock.
 * @route: the latest link's way to the peer. Under the table's lock.
 * @ib: the InfiniBand device
 * @rails: the ports, by rail
 * @lock: guards the fields below, except the constant UUIDs in @info
 * @info: what ODL_TB5_INFO returns. Its state and host change under host->lock too.
 * @reason: why the cable is not up
 * @peer_version: the peer's login version, or 0
 * @has_direct_ring: the cable had one when it last came up
 * @ports: bound ports
 * @logins: times that the cable came up
 */
struct odl_cable {
	struct device dev;
	unsigned int index;
	struct odl_host *host;
	bool loopback;
	unsigned int users;
	bool linked;
	u64 route;
	struct odl_ib *ib;
	struct odl_rail rails[ODL_MAX_RAILS];

	struct mutex lock; /* see above */
	struct odl_tb5_info info;
	enum odl_reason reason;
	u32 peer_version;
	bool has_direct_ring;
	unsigned int ports;
	u64 logins;
};

/**
 * struct odl_port - an open file
 * @cable: the device
 * @rail: NULL until the port is bound; the rest is set before it
 * @number: the port number
 * @of_host: the file is part of a host port
 * @siblings: that port's other files. Under host->lock.
 * @control: the start of the mapped memory. The process may write any of it at
 *	any time, so each word is read once and never trusted.
 * @size: the length of the mapped memory
 * @owner: the user that it is charged to
 * @wait: poll() waiters, and the closer while it lingers
 * @up: what @control was last told. Under cable->lock.
 * @up_changed: @up or the generation has changed since the last ODL_TB5_KICK
 * @closing: the closer waits for the transmit ring to drain
 * @spinning: the last ODL_TB5_POLL promised another
 * @file_id: no other file has had it
 * @grants_lock: guards the next two
 * @grants: those made through this file
 * @grant_count: their number
 * @turn: the place in rail->senders; empty when there is nothing to send
 * @tx: the transmit slots
 * @tx_slots: their number
 * @tx_next: the next position to send
 * @rx_lock: guards the rest, since any rail of the host may deliver
 * @rx: the receive slots
 * @rx_slots: their number
 * @rx_next: the next position to fill
 * @sleeper: what ODL_TB5_WAKE_SLEEPER signals, or NULL
 * @rx_room: slots known to be free, which saves reading the consumer's word
 */
struct odl_port {
	struct odl_cable *cable;
	struct odl_rail *rail;
	u16 number;
	bool of_host;
	struct list_head siblings;
	struct odl_tb5_control *control;
	size_t size;
	kuid_t owner;
	wait_queue_head_t wait;
	bool up;
	u32 up_changed;
	bool closing;
	bool spinning;

	u64 file_id;
	struct mutex grants_lock; /* see above */
	struct list_head grants;
	unsigned int grant_count;

	struct list_head turn;
	void *tx;
	u32 tx_slots;
	u32 tx_next;

	spinlock_t rx_lock ____cacheline_aligned; /* see above */
	void *rx;
	u32 rx_slots;
	u32 rx_next;
	struct eventfd_ctx *sleeper;
	u32 rx_room;
};

/* Frames name a host by the low half of its id. */
static inline u16 odl_lid(u32 host)
{
	return host & 0xffff;
}

static inline bool odl_host_valid(u32 host)
{
	return host >> 16 && odl_lid(host) && odl_lid(host) <= ODL_MAX_LID;
}

/* Only a hint, unless the caller holds tx_lock. */
static inline bool odl_rail_has_backlog(const struct odl_rail *rail)
{
	return READ_ONCE(rail->backlog) || READ_ONCE(rail->transit.length) ||
	       READ_ONCE(rail->has_orders) || !list_empty(&rail->jobs);
}

/* Under tx_lock. Counts a frame that began at this host. */
static inline void odl_count_sent(struct odl_rail *rail, const struct odl_tb5_frame *header)
{
	rail->stats.tx_frames++;
	rail->stats.tx_bytes += odl_frame_length(header);
}

/* Under rx_lock. Counts one that ends here. */
static inline void odl_count_received(struct odl_rail *rail, const struct odl_tb5_frame *header)
{
	rail->stats.rx_frames++;
	rail->stats.rx_bytes += odl_frame_length(header);
}

/* main.c */
extern struct odl_params odl_params;
extern struct workqueue_struct *odl_wq;

/* cable.c */
int odl_cables_init(void);
void odl_cables_exit(void);
void odl_cables_add_loopback(void);
struct odl_cable *odl_cable_claim(const uuid_t *uuid, const uuid_t *peer_uuid, u64 route);
void odl_cable_unclaim(struct odl_cable *cable);
struct odl_cable *odl_cable_open(unsigned int index);
void odl_cable_close(struct odl_cable *cable);
void odl_cable_set_state(struct odl_cable *cable, u32 state, enum odl_reason reason);
void odl_cable_set_host_id(struct odl_cable *cable, u32 id);

/* sysfs.c */
extern const struct attribute_group *odl_cable_groups[];
const char *odl_state_name(u32 state);
const char *odl_reason_name(enum odl_reason reason);

/* file.c */
extern const struct file_operations odl_fops;

/* port.c */
int odl_port_alloc_rings(struct odl_port *port, struct odl_tb5_bind *bind);
void odl_port_free_rings(struct odl_port *port);
const struct odl_tb5_frame *odl_port_peek(const struct odl_port *port);
void odl_port_consume(struct odl_port *port);
int odl_port_deliver(struct odl_port *port, const struct odl_tb5_frame *header,
		     const void *payload);
bool odl_port_readable(const struct odl_port *port);
void odl_port_set_up(struct odl_port *port, bool up);
void odl_port_set_generation(struct odl_port *port, u32 generation);

/* quota.c */
int odl_quota_charge(kuid_t user, size_t size);
void odl_quota_refund(kuid_t user, size_t size);

/* rail.c */
void odl_rail_init(struct odl_rail *rail, struct odl_cable *cable);
void odl_rail_destroy(struct odl_rail *rail);
void odl_rail_set_wire(struct odl_rail *rail, struct odl_wire *wire);
void odl_rail_set_direct(struct odl_rail *rail, struct odl_direct *direct);
void odl_rail_reclaim(struct odl_rail *rail);
void odl_rail_set_up(struct odl_rail *rail, bool up);
int odl_rail_add_port(struct odl_rail *rail, struct odl_port *port);
void odl_rail_remove_port(struct odl_rail *rail, struct odl_port *port);
unsigned int odl_rail_pump(struct odl_rail *rail);
void odl_rail_send(struct odl_rail *rail, struct odl_port *port);
void odl_rail_kick(struct odl_rail *rail, struct odl_port *port);
void odl_rail_poll(struct odl_rail *rail, struct odl_port *port, bool spinning, u64 now);
void odl_rail_wake(struct odl_rail *rail);
void odl_rail_nudge(struct odl_rail *rail);

/* switch.c */
#define ODL_BATCH	64	/* frames moved in one hold of a lock */
unsigned int odl_switch_transmit(struct odl_rail *rail);
unsigned int odl_switch_receive(struct odl_rail *rail);

/* forward.c */
void odl_forward(struct odl_rail *rail, const struct odl_tb5_frame *frame);
bool odl_transit_route(struct odl_host *host, struct odl_tb5_frame *header, const void *payload);
bool odl_transit_offer(struct odl_rail *rail, const struct odl_tb5_frame *header,
		       const void *payload);
void odl_transit_charge(struct odl_rail *rail, unsigned int cost);
bool odl_transit_send(struct odl_rail *rail, bool in_turn);
void odl_transit_purge(struct odl_rail *rail);

/* netdev.c */
int odl_netdev_add(struct odl_host *host);
void odl_netdev_remove(struct odl_host *host);
void odl_netdev_changed(struct odl_host *host);

/* netdev_tx.c */
void odl_outlet_init(struct odl_outlet *outlet);
bool odl_outlet_ready(struct odl_rail *rail);
void odl_outlet_send(struct odl_rail *rail);
void odl_outlet_purge(struct odl_rail *rail);

/* netdev_rx.c */
void odl_netdev_receive(struct odl_rail *rail, const struct odl_tb5_frame *frame);

/* service.c */
int odl_service_init(void);
void odl_service_exit(void);

/* ib.c */
int odl_ib_add(struct odl_cable *cable);
void odl_ib_remove(struct odl_cable *cable);
void odl_ib_port_changed(struct odl_cable *cable, bool up);
void odl_ib_id_changed(struct odl_cable *cable);

#endif

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * tbsim stands in for thunderbolt.ko in tests. It exports the same service API,
 * joins pretend hosts with software cables, and warns at every misuse.
 *
 * Locks, outermost first. Those that the real core has are taken where it takes
 * them, so that a driver which would deadlock there deadlocks here.
 *
 *   tbsim_topology_lock  plugging, discovery and sleep
 *   tb->wq               runs one item at a time: unplugs and discovery
 *   the controller       its device lock, held while it is unbound
 *   tb->lock             held while an unplug removes services; paths need it
 *   nhi->lock            the ring tables; held with ring->lock around start_poll
 *   ring->lock           a ring's lists and its head and tail
 *   tbsim_wire_lock      what would be hardware state
 */
#ifndef TBSIM_H
#define TBSIM_H

#include <linux/hrtimer.h>
#include <linux/pci.h>
#include <linux/thunderbolt.h>

#define TBSIM_MAX_HOSTS		16
#define TBSIM_MAX_CABLES	24
#define TBSIM_MAX_HOPS		12
#define TBSIM_MIN_HOPID		8
#define TBSIM_MAX_HOPID		19
#define TBSIM_FRAME_SIZE	4096

/* Warns, once for each place in the code, and gives @condition. */
#define tbsim_misuse(condition, format, ...) \
	WARN_ONCE(condition, "tbsim: " format "\n", ##__VA_ARGS__)

/**
 * struct tbsim_knobs - the module's parameters that may change while it runs
 * @loss_ppm: frames that vanish, in a million
 * @dup_ppm: frames that arrive twice in a row
 * @crc_ppm: frames that arrive damaged and flagged
 * @garble_ppm: frames with a bit flipped near their start, and no flag
 * @garble_bytes: how near
 * @dead_hopid: frames on this HopID vanish
 * @lost_irq_ppm: interrupts that never come
 * @control_loss_ppm: control packets that vanish
 * @control_xor: bits to flip in every control packet
 * @control_xor_word: the 32-bit word that they are in
 * @moderation_us: the least time between two interrupts of a ring
 * @latency_us: how long a posted frame waits before it moves
 * @frame_us: the least time that each frame takes
 * @path_delay_ms: how long a change of paths waits for the domain's lock
 * @handler_delay_ms: how long a protocol handler is preempted as it is called
 * @lane_gbps: the speed that the next plug negotiates
 * @lanes: likewise the width
 * @version_skew: added to the version of each service found from now on
 * @max_tunnels: the most path pairs to a peer; 0 for any number
 * @refuse_paths: the connection manager sets up no path
 * @firmware: the connection manager is firmware; see path.c
 * @irq_at_stop: a ring's interrupt arrives just as the ring is stopped
 * @old_driver: every driver is excused what thunderbolt-net is, as the first release needs
 * @unplug_error: a dead cable answers control packets with an error packet
 */
struct tbsim_knobs {
	unsigned int loss_ppm;
	unsigned int dup_ppm;
	unsigned int crc_ppm;
	unsigned int garble_ppm;
	unsigned int garble_bytes;
	unsigned int dead_hopid;
	unsigned int lost_irq_ppm;
	unsigned int control_loss_ppm;
	unsigned int control_xor;
	unsigned int control_xor_word;
	unsigned int moderation_us;
	unsigned int latency_us;
	unsigned int frame_us;
	unsigned int path_delay_ms;
	unsigned int handler_delay_ms;
	unsigned int lane_gbps;
	unsigned int lanes;
	unsigned int version_skew;
	unsigned int max_tunnels;
	bool refuse_paths;
	bool firmware;
	bool irq_at_stop;
	bool old_driver;
	bool unplug_error;
};

extern struct tbsim_knobs tbsim_knobs;

/**
 * struct tbsim_host - a pretend host, which is one controller
 * @pdev: on no PCI bus; only its device is used, for DMA
 * @nhi: the ring tables
 * @tx_rings: storage for @nhi
 * @rx_rings: storage for @nhi
 * @name: a letter
 * @uuid: the controller's
 * @ports: the number of cables that end here
 * @awake: not suspended; written under the topology lock and the wire lock
 * @drivers: service drivers count as loaded on this host; topology lock
 * @foreign_key: a service advertised with no driver behind it; topology lock
 * @foreign_id: its protocol id
 * @packets: control packets that have arrived; wire lock
 * @requests: requests that wait for a reply; wire lock
 * @control_work: hands @packets to handlers and @requests
 * @interrupts: delivered; wire lock
 * @lost_interrupts: withheld; wire lock
 * @stray_errors: error packets that no request was waiting for; wire lock
 * @rings: allocated now; nhi->lock
 * @tb: the domain
 */
struct tbsim_host {
	struct pci_dev pdev;
	struct tb_nhi nhi;
	struct tb_ring *tx_rings[TBSIM_MAX_HOPS];
	struct tb_ring *rx_rings[TBSIM_MAX_HOPS];
	char name[2];
	uuid_t uuid;
	unsigned int ports;
	bool awake;
	bool drivers;
	char foreign_key[TB_PROPERTY_KEY_SIZE + 1];
	int foreign_id;
	struct list_head packets;
	struct list_head requests;
	struct work_struct control_work;
	u64 interrupts;
	u64 lost_interrupts;
	u64 stray_errors;
	u64 rings;
	struct tb tb;
};

/**
 * struct tbsim_end - one end of a cable
 * @cable: the cable
 * @peer: its other end
 * @host: where this end is plugged
 * @route: how @host addresses the peer
 * @domain: the peer as @host sees it, or NULL while the cable is out; written
 *	under the topology lock and the wire lock
 */
struct tbsim_end {
	struct tbsim_cable *cable;
	struct tbsim_end *peer;
	struct tbsim_host *host;
	u64 route;
	struct tbsim_domain *domain;
};

/**
 * struct tbsim_cable - a cable; the wire lock guards the counters
 * @ends: its ends
 * @cut: nothing crosses, and neither host has been told
 * @frames: delivered, both ways together
 * @bytes: in those frames
 * @lost: dropped because of loss_ppm or dead_hopid
 * @duplicated: delivered again because of dup_ppm
 * @crc_errors: damaged because of crc_ppm
 * @no_buffer: dropped because the receive ring was empty
 * @no_path: dropped because the peer had no path or ring for them
 * @stalls: times that end-to-end flow control held a frame back
 * @undrained: paths that were disabled with frames still queued
 * @most_queued: the most bytes that a transmit ring has held
 */
struct tbsim_cable {
	struct tbsim_end ends[2];
	bool cut;
	u64 frames;
	u64 bytes;
	u64 lost;
	u64 duplicated;
	u64 crc_errors;
	u64 no_buffer;
	u64 no_path;
	u64 stalls;
	u64 undrained;
	u64 most_queued;
};

/**
 * struct tbsim_domain - a peer, from one plug until its last reference goes
 * @xd: what drivers see
 * @end: the cable end behind which it was found
 * @severed: the unplug has removed its paths; wire lock
 * @receivers: the ring that each incoming HopID leads to; wire lock
 * @senders: the ring that feeds each outgoing HopID; wire lock
 */
struct tbsim_domain {
	struct tb_xdomain xd;
	struct tbsim_end *end;
	bool severed;
	struct tbsim_ring *receivers[TBSIM_MAX_HOPID + 1];
	struct tbsim_ring *senders[TBSIM_MAX_HOPID + 1];
};

/**
 * struct ring_desc - a descriptor, which &struct tb_ring leaves opaque
 * @phys: the buffer
 * @length: of the frame; 0 means 4096
 * @sof: the start-of-frame mark
 * @eof: the end-of-frame mark
 * @flags: RING_DESC_*; the wire publishes a completion here, last
 */
struct ring_desc {
	dma_addr_t phys;
	u16 length;
	u8 sof;
	u8 eof;
	u32 flags;
};

/**
 * struct tbsim_ring - a ring and its registers, which the wire lock guards
 * @ring: what drivers see
 * @enabled: started
 * @posted: the first descriptor that the driver has not posted
 * @next: the first descriptor that the wire has not completed
 * @queued: the bytes between them, for a transmit ring
 * @domain: where the ring's path leads, or NULL with no path
 * @hopid: the path's HopID on the cable
 * @severed: an unplug took the path away, which the driver may not know yet
 * @masked: the interrupt is masked
 * @raised: a completion has not been signalled yet
 * @armed: @irq_timer is pending
 * @quiet_until: moderation holds the next interrupt back until then
 * @due_at: with frame_us, when the next frame has crossed; 0 if none is on its way
 * @irq_timer: delivers the interrupt, in hard interrupt context
 * @latency_timer: moves frames when latency_us or frame_us is set
 */
struct tbsim_ring {
	struct tb_ring ring;
	bool enabled;
	int posted;
	int next;
	u64 queued;
	struct tbsim_domain *domain;
	int hopid;
	bool severed;
	bool masked;
	bool raised;
	bool armed;
	ktime_t quiet_until;
	ktime_t due_at;
	struct hrtimer irq_timer;
	struct hrtimer latency_timer;
};

static inline bool tbsim_atomic(void)
{
	return preempt_count() || irqs_disabled();
}

/* Whether @code is thunderbolt-net's, which gets away with some things that odl must not do. */
static inline bool tbsim_stock_driver(const void *code)
{
	char name[80];

	snprintf(name, sizeof(name), "%ps", code);
	return tbsim_knobs.old_driver || strstr(name, "[thunderbolt_net]");
}

#define to_tbsim_ring(r)	container_of(r, struct tbsim_ring, ring)
#define to_tbsim_domain(x)	container_of(x, struct tbsim_domain, xd)
#define to_tbsim_host(n)	container_of(n, struct tbsim_host, nhi)

/* main.c */
extern struct tbsim_cable tbsim_cables[TBSIM_MAX_CABLES];
extern unsigned int tbsim_cable_count;

static inline struct tbsim_end *tbsim_end(unsigned int i)
{
	return &tbsim_cables[i / 2].ends[i % 2];
}

/* cable.c; all but the last two need the topology lock */
extern struct mutex tbsim_topology_lock;
int tbsim_plug(struct tbsim_cable *cable);
void tbsim_unplug(struct tbsim_cable *cable);
void tbsim_unbind(struct tbsim_host *host);
void tbsim_set_rescanning(struct tbsim_host *host, bool rescanning);
int tbsim_set_awake(struct tbsim_host *host, bool awake);
void tbsim_shutdown(struct tbsim_host *host);
void tbsim_discover(void);
void tbsim_discover_later(void);
void tbsim_cables_exit(void);

/* service.c */
extern typeof(tb_bus_type) tbsim_bus;
void tbsim_update_services(struct tbsim_domain *domain);
void tbsim_remove_services(struct tbsim_domain *domain);

/* property.c */
struct tb_property_dir *tbsim_advertised(const struct tbsim_host *host);
void tbsim_properties_exit(void);

/* control.c */
void tbsim_control_init(struct tbsim_host *host);
void tbsim_control_exit(void);
bool tbsim_in_handler(void);

/* path.c */
void tbsim_sever_paths(struct tbsim_domain *domain);

/* wire.c; all but the first need the wire lock */
extern spinlock_t tbsim_wire_lock;
void tbsim_seed(u64 seed);
bool tbsim_chance(unsigned int ppm);
void tbsim_raise(struct tbsim_ring *r);
void tbsim_post(struct tbsim_ring *r, int head);
void tbsim_transmit(struct tbsim_ring *tx);
void tbsim_doorbell(struct tbsim_ring *r);

#endif

/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The interface of /dev/odl_tb5_N, which is one cable, and of /dev/odl_hostN,
 * which is the host that the cables end at.
 *
 * An open cable becomes a port with ODL_TB5_BIND or ODL_TB5_BIND_HOST. It is then
 * a control block, a transmit ring and a receive ring, mapped with one mmap() at
 * offset 0.
 *
 * A ring is a power-of-two number of slots, each holding one frame. Positions
 * count from 0 and wrap at 2^32; position p uses slot p % slots. The producer
 * may fill position p while p - consumed < slots, and publishes it by storing
 * p + 1 in the frame's stamp, last and with release order. The consumer stores
 * the first position that it still needs in consumed.
 */
#ifndef _UAPI_ODL_TB5_H
#define _UAPI_ODL_TB5_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define ODL_TB5_ABI_VERSION	1
#define ODL_TB5_FRAME_VERSION	1
#define ODL_TB5_FRAME_SIZE	4096
#define ODL_TB5_MAX_PORT	4095	/* ports are numbered from 1 */

/* A kind with this bit is work that lands without a call by the receiver. */
#define ODL_TB5_KIND_URGENT	0x40
/* A kind with this bit is the module's. A port that sends one has it dropped, but for a fetch. */
#define ODL_TB5_KIND_LINK	0x80
/* The answer, a bare header, to a frame for a closed port: src names that port. */
#define ODL_TB5_KIND_PORT_GONE	0x80

/* In a frame's length: it met a transit queue that was filling. Only a host port sees it. */
#define ODL_TB5_LENGTH_MARK	0x8000
/*
 * A host port may put a path number into the high half of a frame's version. It
 * chooses among the shortest paths at later hosts. Two ports' frames that leave
 * by one rail with one path number keep their order.
 */
#define ODL_TB5_PATH_SHIFT	4
#define ODL_TB5_PATHS		8

/**
 * struct odl_tb5_frame - the start of every frame
 * @version: ODL_TB5_FRAME_VERSION
 * @kind: what follows; the module looks only at the two high bits
 * @length: the frame's size with this header, up to ODL_TB5_FRAME_SIZE
 * @dst_host: low half of the destination's host id
 * @dst_port: the destination port
 * @src_host: low half of the sender's host id; the module overwrites it
 * @src_port: the sending port; the module overwrites it
 * @stamp: in a ring, publishes the frame; on the cable, the module's own
 */
struct odl_tb5_frame {
	__u8 version;
	__u8 kind;
	__le16 length;
	__le16 dst_host;
	__le16 dst_port;
	__le16 src_host;
	__le16 src_port;
	__u32 stamp;
};

#define ODL_TB5_WAKE_NEVER	0
#define ODL_TB5_WAKE_URGENT	1
#define ODL_TB5_WAKE_ALWAYS	2
/* Like ALWAYS, but signals the eventfd of ODL_TB5_SET_SLEEPER instead, if there is one. */
#define ODL_TB5_WAKE_SLEEPER	3

/**
 * struct odl_tb5_ring - the words of a ring that its consumer writes
 * @consumed: the first position that the consumer still needs
 * @pad0: keeps the words in separate cache lines
 * @wake: receive ring only: which frames wake the port's poll() waiters. The
 *	module reads it after publishing a frame and a full barrier, and resets it
 *	to ODL_TB5_WAKE_NEVER when it wakes them.
 * @pad1: keeps the words in separate cache lines
 */
struct odl_tb5_ring {
	__u32 consumed;
	__u32 pad0[31];
	__u32 wake;
	__u32 pad1[31];
};

/**
 * struct odl_tb5_control - the block at offset 0 of a port's mapping
 * @tx: the transmit ring; the module consumes
 * @rx: the receive ring; the process consumes
 * @up: 1 while the port's rail carries frames. A change wakes poll() waiters.
 *	A port outlives an unplug, and works again when the same peer is back.
 * @short_queue: set by the process while it mixes small messages with bulk. The
 *	only port of a rail otherwise gets a deep hardware queue, in which its own
 *	small messages would wait.
 * @generation: for a host port, the generation of the host's table. A change
 *	wakes poll() waiters, as one of @up does.
 * @served: in a host port's oldest file, counts the fetches of peers that have
 *	landed whole in the port's grants. It wakes nobody.
 */
struct odl_tb5_control {
	struct odl_tb5_ring tx;
	struct odl_tb5_ring rx;
	__u32 up;
	__u32 short_queue;
	__u32 generation;
	__u32 served;
};

#define ODL_TB5_STATE_UNPLUGGED		0
#define ODL_TB5_STATE_CONNECTING	1
#define ODL_TB5_STATE_UP		2
#define ODL_TB5_STATE_FAILED		3

/**
 * struct odl_tb5_info - a cable
 * @abi_version: ODL_TB5_ABI_VERSION
 * @state: ODL_TB5_STATE_*
 * @host: this host's id. The high half is not 0. The low half is from 1 to
 *	0xbfff, and is also the host's InfiniBand LID.
 * @peer_host: the peer's id, or 0 before the first login; @host for loopback
 * @rails: the ring pairs in use, at least 1. Each keeps its frames in order.
 * @lane_gbps: the negotiated speed of a lane
 * @lanes: the number of transmit lanes
 * @reserved: 0
 * @uuid: the local controller
 * @peer_uuid: the peer's controller
 * @peer_vendor: from the peer's property directory, NUL-terminated
 * @peer_name: likewise; a Linux peer gives its host name
 */
struct odl_tb5_info {
	__u32 abi_version;
	__u32 state;
	__u32 host;
	__u32 peer_host;
	__u32 rails;
	__u32 lane_gbps;
	__u32 lanes;
	__u32 reserved;
	__u8 uuid[16];
	__u8 peer_uuid[16];
	char peer_vendor[64];
	char peer_name[64];
};

/**
 * struct odl_tb5_bind - makes an open file a port
 * @abi_version: in: ODL_TB5_ABI_VERSION, else EPROTONOSUPPORT
 * @port: in: the number; EADDRINUSE if it is taken on this rail
 * @rail: in: the ring pair that the port sends and receives on
 * @tx_slots: in: a power of two from 16 to 1024
 * @rx_slots: in: likewise
 * @tx_offset: out: where the transmit slots lie in the mapping
 * @rx_offset: out: where the receive slots lie
 * @map_size: out: the length to map
 */
struct odl_tb5_bind {
	__u32 abi_version;
	__u16 port;
	__u16 rail;
	__u32 tx_slots;
	__u32 rx_slots;
	__u32 tx_offset;
	__u32 rx_offset;
	__u32 map_size;
};

/**
 * struct odl_tb5_bind_host - makes an open file part of a host port
 * @bind: as for ODL_TB5_BIND, but the number is taken on all of the host's cables
 * @sibling: in: -1 for a new port, or a file that is already part of it
 *
 * A host port reaches every host in the table, and is reached by every cable,
 * through any one of its files. A file on each rail is only faster: a frame is
 * copied once if it is put into a file whose cable is on its route.
 */
struct odl_tb5_bind_host {
	struct odl_tb5_bind bind;
	__s32 sibling;
};

#define ODL_TB5_MAX_ROUTES	32
#define ODL_TB5_MAX_HOPS	15

/**
 * struct odl_tb5_route - the way to another host
 * @cables: bit N says that /dev/odl_tb5_N starts a shortest path. When the table
 *	is read it has only cables that are up, so it is 0 if there is no way.
 * @host: the host's id
 * @hops: the cables on a shortest path, up to ODL_TB5_MAX_HOPS; 0 only with no @cables
 * @paths: how many shortest paths there are, or 0 if they were not counted
 * @name: the host's name, NUL-terminated
 */
struct odl_tb5_route {
	__aligned_u64 cables;
	__u32 host;
	__u16 hops;
	__u16 paths;
	char name[64];
};

/* The id was given by the parameter host_id. */
#define ODL_TB5_TABLE_ID_GIVEN	1

/**
 * struct odl_tb5_table - a host and its routes
 * @cables: out: bit N says that /dev/odl_tb5_N ends at this host, up or not
 * @index: out: the N of /dev/odl_hostN
 * @host: out: this host's id
 * @generation: out: changes with the routes, the id and each cable's state
 * @flags: out: ODL_TB5_TABLE_*
 * @count: the number of @routes
 * @reserved: 0
 * @routes: one for each LID. A neighbour that was given no route, or none that
 *	is up, is reached by the cables that lead to it, and is read back so.
 */
struct odl_tb5_table {
	__aligned_u64 cables;
	__u32 index;
	__u32 host;
	__u32 generation;
	__u32 flags;
	__u32 count;
	__u32 reserved;
	struct odl_tb5_route routes[ODL_TB5_MAX_ROUTES];
};

/*
 * After ODL_TB5_LISTEN, each read() or write() of a host is one message from or
 * to a neighbour's listener: a __u32 with the cable's N, and then up to
 * ODL_TB5_MESSAGE_SIZE bytes. A read() must have room for the longest. A message
 * may be lost. ODL_TB5_CHANGED in place of the cable, with no bytes, says that
 * the id or a cable's state has changed.
 * An empty message is a ping: the neighbour's module answers it with another.
 */
#define ODL_TB5_MESSAGE_SIZE	4080
#define ODL_TB5_CHANGED		0xffffffffU

/* The caller will soon poll again, so the rails' interrupts may stay masked. */
#define ODL_TB5_POLL_SPINNING	1
#define ODL_TB5_POLL_MAX	30

/**
 * struct odl_tb5_poll - ports to kick with one call, on any devices
 * @flags: ODL_TB5_POLL_SPINNING, or 0. A process that has been spinning polls
 *	once with 0 before it sleeps. If it just stops, the module takes over after
 *	its parameter poll_grace_us.
 * @count: the number of @fds, up to ODL_TB5_POLL_MAX
 * @fds: bound ports
 */
struct odl_tb5_poll {
	__u32 flags;
	__u32 count;
	__s32 fds[ODL_TB5_POLL_MAX];
};

/*
 * A grant shows a range of memory to the module, for one peer. The module then
 * moves bytes from a grant on one host, the source, to a grant on another, the
 * sink, with no port's ring between them. docs/internals/grants.md has the rules.
 */
#define ODL_TB5_GRANT_READ	1	/* it may be a source */
#define ODL_TB5_GRANT_WRITE	2	/* it may be a sink */
#define ODL_TB5_MAX_GRANTS	1024	/* of one file */
/* The low bits of a handle are those of the range's address. */
#define ODL_TB5_HANDLE_OFFSET	(ODL_TB5_FRAME_SIZE - 1)

/**
 * struct odl_tb5_grant - pins a range for a host port
 * @address: in: where it starts, in the caller's memory or in the dma-buf
 * @length: in: its size, which is not 0
 * @rights: in: ODL_TB5_GRANT_*
 * @dmabuf: in: the dma-buf's descriptor, or -1 for the caller's memory
 * @peer_host: in: low half of the id of the peer's host, which is another
 * @peer_port: in: the only port whose frames may name the grant
 * @handle: out: its name, never 0
 *
 * A grant of the caller's memory lapses when the mapping of any of it changes.
 */
struct odl_tb5_grant {
	__aligned_u64 address;
	__u32 length;
	__u32 rights;
	__s32 dmabuf;
	__u16 peer_host;
	__u16 peer_port;
	__aligned_u64 handle;
};

/* The ways that bytes take. Each has one copy less than the one before. */
#define ODL_TB5_WAY_PLACED		0
#define ODL_TB5_WAY_DIRECT_SEND		1
#define ODL_TB5_WAY_DIRECT_RECEIVE	2
#define ODL_TB5_WAYS			3

/* Only read the counters. */
#define ODL_TB5_REVOKE_KEEP	1
/* Every fetch from this source is over, so frames that the controller still holds may stay. */
#define ODL_TB5_REVOKE_SETTLED	2
/* End it, but go on repeating its last reports, and keep its pages, until the next call. */
#define ODL_TB5_REVOKE_HOLD	4

/**
 * struct odl_tb5_revoke - ends a grant. The call returns once no DMA can touch the range.
 * @handle: in: a grant of this file
 * @flags: in: ODL_TB5_REVOKE_*
 * @lapsed: out: 1 if the grant had lapsed, else 0
 * @sent: out: the bytes that have been read from it, by way
 * @landed: out: the bytes that have landed in it, by way
 */
struct odl_tb5_revoke {
	__aligned_u64 handle;
	__u32 flags;
	__u32 lapsed;
	__aligned_u64 sent[ODL_TB5_WAYS];
	__aligned_u64 landed[ODL_TB5_WAYS];
};

/*
 * A host port sends a fetch to the port that holds the sink, which is itself or
 * its peer. That port's module takes it, and answers with a report once nothing
 * more will land for it. Either may be lost, and a fetch may be sent again.
 */
#define ODL_TB5_KIND_FETCH	0x86
#define ODL_TB5_KIND_REPORT	0x87
#define ODL_TB5_FETCH_SLOTS	8
#define ODL_TB5_FETCH_MAX	(64 * ODL_TB5_FRAME_SIZE)

#define ODL_TB5_FETCH_OK	0	/* also if frames were lost: see @position */
#define ODL_TB5_FETCH_REFUSED	1	/* a grant is gone, or does not allow it */
#define ODL_TB5_FETCH_NO_WAY	2	/* a dma-buf would need a copy */

/**
 * struct odl_tb5_fetch - what follows the header of a fetch or a report
 * @sink: the handle of the grant that the bytes land in
 * @source: the handle of the one that they come from, or 0 if they follow in this frame
 * @number: higher than that of any earlier fetch with either grant and the same
 *	slot, which is @number % ODL_TB5_FETCH_SLOTS. A lower one is dropped.
 * @sink_offset: where the bytes start in the sink
 * @source_offset: where they start in the source
 * @length: their number, from 1 to ODL_TB5_FETCH_MAX
 * @position: in a report, how many of the first bytes have landed
 * @way: in a fetch, the last of the ways that may be taken; in a report, the one taken
 * @status: in a report, ODL_TB5_FETCH_*
 * @marked: in a report, 1 if the bytes met a transit queue that was filling
 * @reserved: 0
 * @link: the module's own
 */
struct odl_tb5_fetch {
	__le64 sink;
	__le64 source;
	__le64 number;
	__le32 sink_offset;
	__le32 source_offset;
	__le32 length;
	__le32 position;
	__u8 way;
	__u8 status;
	__u8 marked;
	__u8 reserved;
	__le32 link;
};

#define ODL_TB5_INFO	_IOR('O', 0x40, struct odl_tb5_info)
#define ODL_TB5_BIND	_IOWR('O', 0x41, struct odl_tb5_bind)
/*
 * Sends what the transmit ring holds and polls the hardware, without blocking.
 * What cannot leave at once leaves later with no further call.
 */
#define ODL_TB5_KICK	_IO('O', 0x42)
/* ODL_TB5_KICK for each of several ports. A module that predates it gives ENOTTY. */
#define ODL_TB5_POLL	_IOW('O', 0x43, struct odl_tb5_poll)
/* Gives a bound port its eventfd, or with -1 takes it away. ENOTTY likewise. */
#define ODL_TB5_SET_SLEEPER	_IOW('O', 0x44, __s32)
/* These two are for a cable too, and ENOTTY likewise. The second is also for a host. */
#define ODL_TB5_BIND_HOST	_IOWR('O', 0x45, struct odl_tb5_bind_host)
#define ODL_TB5_GET_TABLE	_IOR('O', 0x46, struct odl_tb5_table)
/* These two are for a file of a host port, and ENOTTY likewise. Closing it revokes its grants. */
#define ODL_TB5_GRANT		_IOWR('O', 0x4a, struct odl_tb5_grant)
#define ODL_TB5_REVOKE		_IOWR('O', 0x4b, struct odl_tb5_revoke)

/* These are for a host, and need CAP_NET_ADMIN. The routes outlast the file. */
#define ODL_TB5_SET_TABLE	_IOW('O', 0x47, struct odl_tb5_table)
/* Every cable logs in again, and the ports that are open lose their peers. */
#define ODL_TB5_SET_HOST_ID	_IOW('O', 0x48, __u32)
/* One file of a host at a time, else EBUSY. */
#define ODL_TB5_LISTEN		_IO('O', 0x49)

#endif

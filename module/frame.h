/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a frame's header holds on a cable, beyond what a port sees in it.
 *
 * A port number has 12 bits. The rest of src_port counts the hosts that have
 * forwarded the frame. The rest of dst_port is one less than the number of ways
 * that its source's traffic has been split so far; see forward.c.
 */
#ifndef ODL_FRAME_H
#define ODL_FRAME_H

#include <linux/minmax.h>
#include <asm/byteorder.h>

#include "uapi/odl_tb5.h"

/* These four cross one cable only. */
#define ODL_KIND_CREDIT		(ODL_TB5_KIND_LINK | 1)
#define ODL_KIND_PROBE		(ODL_TB5_KIND_LINK | 2)
#define ODL_KIND_MESSAGE	(ODL_TB5_KIND_LINK | 3)
#define ODL_KIND_PONG		(ODL_TB5_KIND_LINK | 4)
/* Part of a packet of the host's IP interface. */
#define ODL_KIND_IP		(ODL_TB5_KIND_LINK | 5)
/* These four follow the fetch and the report, and have a struct odl_tb5_fetch too. */
#define ODL_KIND_ASK		(ODL_TB5_KIND_LINK | 8)
#define ODL_KIND_PLACE		(ODL_TB5_KIND_LINK | 9)
#define ODL_KIND_RUN		(ODL_TB5_KIND_LINK | 10)
#define ODL_KIND_PAD		(ODL_TB5_KIND_LINK | 11)

#define ODL_PATH_MASK		((ODL_TB5_PATHS - 1) << ODL_TB5_PATH_SHIFT)
#define ODL_PORT_BITS		12
#define ODL_MAX_WAYS		16U

static inline bool odl_kind_is_about_fetch(u8 kind)
{
	return kind >= ODL_TB5_KIND_FETCH && kind <= ODL_KIND_PAD;
}

/* Whether a frame of this kind may be for a host beyond the neighbour. */
static inline bool odl_kind_is_routed(u8 kind)
{
	return !(kind & ODL_TB5_KIND_LINK) || kind == ODL_TB5_KIND_PORT_GONE ||
	       kind == ODL_KIND_IP || odl_kind_is_about_fetch(kind);
}

static inline size_t odl_frame_length(const struct odl_tb5_frame *frame)
{
	return le16_to_cpu(frame->length) & ~ODL_TB5_LENGTH_MARK;
}

static inline u16 odl_port_number(__le16 field)
{
	return le16_to_cpu(field) & ODL_TB5_MAX_PORT;
}

static inline unsigned int odl_frame_hops(const struct odl_tb5_frame *frame)
{
	return le16_to_cpu(frame->src_port) >> ODL_PORT_BITS;
}

static inline unsigned int odl_frame_ways(const struct odl_tb5_frame *frame)
{
	return (le16_to_cpu(frame->dst_port) >> ODL_PORT_BITS) + 1;
}

/* Notes that the frame leaves by one of @ways cables. */
static inline void odl_frame_split(struct odl_tb5_frame *frame, unsigned int ways)
{
	ways = min(ways * odl_frame_ways(frame), ODL_MAX_WAYS);
	frame->dst_port = cpu_to_le16((ways - 1) << ODL_PORT_BITS |
				      odl_port_number(frame->dst_port));
}

/* What sending the frame counts for, when a cable is shared. */
static inline unsigned int odl_frame_cost(const struct odl_tb5_frame *frame)
{
	return odl_frame_length(frame) * odl_frame_ways(frame);
}

/* The header as its destination sees it. The congestion mark stays. */
static inline struct odl_tb5_frame odl_frame_arrived(const struct odl_tb5_frame *frame)
{
	struct odl_tb5_frame header = *frame;

	header.version = ODL_TB5_FRAME_VERSION;
	header.dst_port = cpu_to_le16(odl_port_number(frame->dst_port));
	header.src_port = cpu_to_le16(odl_port_number(frame->src_port));
	return header;
}

#endif

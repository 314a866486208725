/* SPDX-License-Identifier: MIT */
/* The part of portcheck that grants memory and fetches between grants. */
#ifndef GRANTS_H
#define GRANTS_H

#include <stddef.h>

#include "portcheck.h"

#define PAGE		ODL_TB5_FRAME_SIZE
#define READ_WRITE	(ODL_TB5_GRANT_READ | ODL_TB5_GRANT_WRITE)
#define INLINE_ROOM	(PAGE - sizeof(struct odl_tb5_frame) - sizeof(struct odl_tb5_fetch))
/* What memory holds until bytes land in it. */
#define CANARY		0xc5

#define expect_eventually(condition) \
	for (double deadline = now() + PATIENCE_S; !(condition); usleep(1000)) \
		expect(now() < deadline || (condition))

/* For a trial that has to meet bytes on their way. What it checks must hold in every try. */
#define expect_in_some_try(trial) \
	for (int tries = 1; !(trial); tries++) \
		expect(tries < 50)

enum {
	PLACED = ODL_TB5_WAY_PLACED,
	DIRECT_SEND = ODL_TB5_WAY_DIRECT_SEND,
	DIRECT_RECEIVE = ODL_TB5_WAY_DIRECT_RECEIVE,
};

/* Two host ports that are each other's peers. Bytes go from the first to the second. */
struct pair {
	int from_device;
	int to_device;
	struct port from;
	struct port to;
};

/* Memory with a page or more of canaries on each side, and then guard pages. */
struct range {
	struct port *port;
	uint64_t handle;
	uint8_t *bytes;
	uint32_t length;
	uint8_t *map;
	size_t map_size;
};

/* Any number of bytes, moved by as many fetches of up to @chunk as it takes. */
struct transfer {
	struct port *by;
	const struct range *sink;
	const struct range *source;
	uint32_t sink_offset;
	uint32_t source_offset;
	uint32_t length;
	uint32_t chunk;
	uint8_t way;
	/* These are results: the bytes reported by way, and the fetches that fell short. */
	uint32_t landed[ODL_TB5_WAYS];
	unsigned int short_fetches;
};

/* range.c */
void fill(void *bytes, size_t size, uint64_t seed);
bool holds_only(const void *bytes, size_t size, uint8_t value);
struct range range_map(uint32_t skew, uint32_t length);
int range_try_grant(struct range *range, struct port *port, const struct port *peer,
		    uint32_t rights);
struct range range_open(struct port *port, const struct port *peer, uint32_t skew,
			uint32_t length, uint32_t rights);
struct range source_open(struct pair *pair, uint32_t skew, uint32_t length);
struct range sink_open(struct pair *pair, uint32_t skew, uint32_t length);
struct odl_tb5_revoke range_revoke(const struct range *range, uint32_t flags);
bool range_is_blank(const struct range *range);
bool range_margins_are_blank(const struct range *range);
bool range_got_no_bytes(const struct range *range, uint8_t way);
void range_unmap(const struct range *range);
struct odl_tb5_revoke range_close(const struct range *range);
unsigned long pinned_kib(void);
void await_nothing_pinned(void);

/* fetch.c */
struct pair pair_open(int a, int b);
void pair_close(struct pair *pair);
uint64_t next_number(unsigned int slot);
struct odl_tb5_fetch fetch_of(const struct range *sink, const struct range *source, uint8_t way);
void fetch_send(struct port *by, const struct port *to, const struct odl_tb5_fetch *fetch,
		const void *bytes, size_t size);
bool report_take(struct port *port, struct odl_tb5_fetch *report, int timeout_ms);
struct odl_tb5_fetch fetch_finish(struct port *by, const struct port *to,
				  const struct odl_tb5_fetch *fetch, const void *bytes, size_t size);
uint8_t transfer_run(struct transfer *transfer);
uint8_t move_all(const struct range *sink, const struct range *source, uint8_t way);
struct odl_tb5_fetch begin_landing_by(struct port *by, const struct range *sink,
				      const struct range *source, uint8_t way);
struct odl_tb5_fetch begin_landing(const struct range *sink, const struct range *source, uint8_t way);
void flush_cable(struct pair *pair);

/* The checks. Each takes the devices at the two ends of a cable, unless it says otherwise. */
void check_grants(int a, int b);
void check_grants_far(int a, int c);
void check_grants_faulty(int a, int b);
void check_grants_forged(int a, int b);
void check_grants_wrong_host(int a, int c);
void check_grants_late(int a, int b);
void check_grants_revoke(int a, int b);
void check_grants_remap(int a, int b);
void check_grants_exit(int a, int b);
void check_grants_outage(int a, int b);
void check_grants_leave(int a, int b);
void check_grants_owners(int a, int b);
void check_grants_memlock(int a, int b);
void check_grants_fuzz(int a, int b);
void check_grants_addresses(int a, int b);
void check_dmabuf(int a, int b);
void check_dmabuf_rules(int a, int b);
void check_dmabuf_revoke(int a, int b);
void check_dmabuf_unbound(int a, int b);

#endif

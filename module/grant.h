/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moving bytes from a grant on one host to a grant on another; see
 * docs/internals/grants.md.
 *
 *   port          sink's module (sink.c)           source's module (source.c)
 *   fetch   ->    opens a landing, asks     ->     queues a job
 *   report  <-    places the bytes in order <-     sends them
 *
 * The modules repair nothing and keep no timer for a fetch. The port repeats it
 * until it has a report, and then fetches what is missing under a new number.
 */
#ifndef ODL_GRANT_H
#define ODL_GRANT_H

#include <linux/kref.h>

#include "host.h"
#include "pin.h"

#define ODL_FETCH_HEADER	(sizeof(struct odl_tb5_frame) + sizeof(struct odl_tb5_fetch))
#define ODL_PLACED_ROOM		(ODL_TB5_FRAME_SIZE - ODL_FETCH_HEADER)

struct odl_direct;

/* The start of every frame that is about a fetch. */
struct odl_fetch_frame {
	struct odl_tb5_frame header;
	struct odl_tb5_fetch fetch;
};

enum odl_landing_state {
	ODL_LANDING_CLOSED,
	ODL_LANDING_OPEN,
	/* The direct ring has it, and only that may close it. */
	ODL_LANDING_DIRECT,
};

/**
 * struct odl_landing - the latest fetch of one slot of a sink
 * @grant: the sink
 * @state: whether bytes may land
 * @report: what the port will be told. Its position is the next byte that may land.
 * @node: its place among those that wait for a direct ring. Under host->queues_lock.
 */
struct odl_landing {
	struct odl_grant *grant;
	enum odl_landing_state state;
	struct odl_fetch_frame report;
	struct list_head node;
};

/**
 * struct odl_job - the latest fetch of one slot of a source
 * @grant: the source
 * @next: the start of its next frame, whose position is the next byte to send
 * @rail: where it is queued, with a reference to @grant, or NULL. Changed under
 *	host->queues_lock too.
 * @node: its place in rail->jobs. Under host->queues_lock.
 */
struct odl_job {
	struct odl_grant *grant;
	struct odl_fetch_frame next;
	struct odl_rail *rail;
	struct list_head node;
};

/**
 * struct odl_grant - a range that a port has shown to the module
 * @handle: its name
 * @rights: ODL_TB5_GRANT_*
 * @owner: the file that may revoke it, or NULL once that has begun. Under owner->grants_lock.
 * @node: its place in that file's list
 * @file_id: names that file, also after it has closed
 * @port: the number of its port
 * @peer_lid: the peer's host
 * @peer_port: the peer's port
 * @references: the table's, and one for each user that outlasts @pin's lock
 * @lent: frames of it that a controller holds. Together they have one reference.
 * @release: unpins it, when the last reference went where nothing may sleep
 * @rcu: the table is read under RCU
 * @pin: the memory. Its lock guards the rest.
 * @sent: bytes read from it, by way
 * @landed: bytes placed in it, by way
 * @landings: by slot
 * @jobs: by slot
 */
struct odl_grant {
	u64 handle;
	u32 rights;
	struct odl_port *owner;
	struct list_head node;
	u64 file_id;
	u16 port;
	u16 peer_lid;
	u16 peer_port;
	struct kref references;
	atomic_t lent;
	struct work_struct release;
	struct rcu_head rcu;

	struct odl_pin pin;
	u64 sent[ODL_TB5_WAYS];
	u64 landed[ODL_TB5_WAYS];
	struct odl_landing landings[ODL_TB5_FETCH_SLOTS];
	struct odl_job jobs[ODL_TB5_FETCH_SLOTS];
};

static inline u64 odl_fetch_number(const struct odl_tb5_fetch *fetch)
{
	return le64_to_cpu(fetch->number);
}

static inline unsigned int odl_fetch_slot(const struct odl_tb5_fetch *fetch)
{
	return odl_fetch_number(fetch) % ODL_TB5_FETCH_SLOTS;
}

/* The bytes of the fetch from its position on. */
static inline u32 odl_fetch_left(const struct odl_tb5_fetch *fetch)
{
	return le32_to_cpu(fetch->length) - le32_to_cpu(fetch->position);
}

/* A frame of @kind to the sender of @to, about the same fetch and with the same path number. */
static inline struct odl_fetch_frame odl_fetch_answer(const struct odl_fetch_frame *to, u8 kind)
{
	struct odl_fetch_frame answer = {
		.header = {
			.version = to->header.version,
			.kind = kind,
			.length = cpu_to_le16(sizeof(answer)),
			.dst_host = to->header.src_host,
			.dst_port = to->header.src_port,
			.src_host = to->header.dst_host,
			.src_port = to->header.dst_port,
		},
		.fetch = to->fetch,
	};

	answer.fetch.position = 0;
	answer.fetch.status = ODL_TB5_FETCH_OK;
	answer.fetch.marked = 0;
	return answer;
}

/* grant.c */
int odl_ioctl_grant(struct odl_port *port, void __user *arg);
int odl_ioctl_revoke(struct odl_port *port, void __user *arg);
void odl_grants_revoke_all(struct odl_port *port);
struct odl_grant *odl_grant_find(struct odl_host *host, __le64 handle,
				 const struct odl_tb5_frame *header);
bool odl_grant_allows(const struct odl_grant *grant, u32 right, __le32 offset, __le32 length);
void odl_grant_put(struct odl_grant *grant);
dma_addr_t odl_grant_lend(struct odl_grant *grant, struct device *controller, u32 offset,
			  size_t size, enum dma_data_direction direction);
void odl_grant_take_back(struct odl_grant *grant, struct device *controller, dma_addr_t address,
			 size_t size, enum dma_data_direction direction);

/* fetch.c */
void odl_fetch_receive(struct odl_rail *rail, const struct odl_tb5_frame *frame);
struct odl_rail *odl_fetch_rail(struct odl_rail *rail, struct odl_tb5_frame *header);
void odl_fetch_send(struct odl_rail *rail, struct odl_fetch_frame *frame);

/* sink.c */
void odl_sink_fetch(struct odl_rail *rail, const struct odl_fetch_frame *frame, const void *bytes);
bool odl_sink_place(struct odl_rail *rail, const struct odl_fetch_frame *frame,
		    const struct kvec *pieces, unsigned int count);
struct odl_fetch_frame odl_landing_ask(const struct odl_landing *landing);
void odl_landing_close(struct odl_rail *rail, struct odl_landing *landing);

/* source.c */
bool odl_source_ask(struct odl_rail *rail, const struct odl_fetch_frame *frame);
bool odl_jobs_ready(struct odl_rail *rail);
void odl_jobs_send(struct odl_rail *rail);
void odl_jobs_purge(struct odl_rail *rail);

#endif

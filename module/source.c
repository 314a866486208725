// SPDX-License-Identifier: GPL-2.0
/*
 * The source's side of a fetch. A job waits on one rail, whose jobs together take
 * turns with its ports. To a neighbour it goes in runs, straight from its pages.
 * Further, each frame needs a header for the hosts that forward it, and so a copy.
 *
 * Reading changes nothing, so a fetch that is asked for again is harmless. Its
 * bytes go only once, though: then it is answered with an empty frame, behind
 * them, which shows the sink whether any were lost.
 */

#include "direct.h"

/* This and the next are called under the pin's lock. */
static void enqueue(struct odl_rail *rail, struct odl_job *job)
{
	spinlock_t *lock = &rail->cable->host->queues_lock;

	if (job->rail == rail)
		return;
	spin_lock(lock);
	if (job->rail)
		list_del(&job->node);
	else
		kref_get(&job->grant->references);
	job->rail = rail;
	/* A short read does not wait for bulk. */
	if (le32_to_cpu(job->next.fetch.length) <= ODL_TB5_FRAME_SIZE)
		list_add(&job->node, &rail->jobs);
	else
		list_add_tail(&job->node, &rail->jobs);
	spin_unlock(lock);
}

/* The caller has a reference of its own. */
static void dequeue(struct odl_job *job)
{
	spinlock_t *lock = &job->rail->cable->host->queues_lock;

	spin_lock(lock);
	list_del(&job->node);
	job->rail = NULL;
	spin_unlock(lock);
	odl_grant_put(job->grant);
}

static bool queue_job(struct odl_rail *rail, struct odl_grant *grant,
		      const struct odl_fetch_frame *first)
{
	struct odl_job *job = &grant->jobs[odl_fetch_slot(&first->fetch)];
	u64 number = odl_fetch_number(&first->fetch), latest = odl_fetch_number(&job->next.fetch);
	struct odl_rail *way;

	if (!number || number < latest)
		return false;
	if (number > latest)
		job->next.fetch = first->fetch;
	job->next.header = first->header;
	way = odl_fetch_rail(rail, &job->next.header);
	if (way)
		enqueue(way, job);
	/* Whoever receives on a rail sends on it next. */
	if (way && way != rail)
		odl_rail_nudge(way);
	return true;
}

/* Under the pin's lock. Returns false if the ask is late. A refusal sets @answer's status. */
static bool take_ask(struct odl_rail *rail, struct odl_grant *grant,
		     const struct odl_fetch_frame *frame, struct odl_fetch_frame *answer)
{
	const struct odl_tb5_fetch *fetch = &frame->fetch;

	if (!odl_grant_allows(grant, ODL_TB5_GRANT_READ, fetch->source_offset, fetch->length)) {
		answer->fetch.status = ODL_TB5_FETCH_REFUSED;
		return true;
	}
	if (fetch->way != ODL_TB5_WAY_DIRECT_RECEIVE)
		return queue_job(rail, grant, answer);
	if (odl_direct_can_send(rail, grant, fetch))
		return odl_direct_order(rail, frame, grant);
	answer->fetch.status = ODL_TB5_FETCH_NO_WAY;
	return true;
}

/* Under rx_lock. Takes a sink's request for bytes. Returns false if it is late. */
bool odl_source_ask(struct odl_rail *rail, const struct odl_fetch_frame *frame)
{
	struct odl_fetch_frame answer = odl_fetch_answer(frame, ODL_KIND_PLACE);
	struct odl_grant *grant;
	bool taken = true;

	rcu_read_lock();
	grant = odl_grant_find(rail->cable->host, frame->fetch.source, &frame->header);
	if (grant) {
		spin_lock(&grant->pin.lock);
		taken = take_ask(rail, grant, frame, &answer);
		spin_unlock(&grant->pin.lock);
	} else {
		answer.fetch.status = ODL_TB5_FETCH_REFUSED;
	}
	rcu_read_unlock();
	if (answer.fetch.status)
		odl_fetch_send(rail, &answer);
	return taken;
}

/* Returns the rail's first job with a reference to its grant, or NULL. */
static struct odl_job *get_job(struct odl_rail *rail)
{
	spinlock_t *lock = &rail->cable->host->queues_lock;
	struct odl_job *job;

	spin_lock(lock);
	job = list_first_entry_or_null(&rail->jobs, struct odl_job, node);
	if (job)
		kref_get(&job->grant->references);
	spin_unlock(lock);
	return job;
}

/* Sends a frame that has @size bytes of the source, or none. */
static void send_frame(struct odl_rail *rail, struct odl_job *job, struct odl_fetch_frame *frame,
		       size_t size)
{
	void *payload = odl_wire_begin(rail->wire, sizeof(*frame) + size);
	u32 offset = le32_to_cpu(frame->fetch.source_offset) + le32_to_cpu(frame->fetch.position);

	frame->header.length = cpu_to_le16(sizeof(*frame) + size);
	memcpy(payload, &frame->fetch, sizeof(frame->fetch));
	odl_pages_read(&job->grant->pin, offset, payload + sizeof(frame->fetch), size);
	odl_wire_commit(rail->wire, &frame->header);
	odl_count_sent(rail, &frame->header);
}

/* Sends a run or a frame. Returns the bytes of the source in it, which are 0 only in the last. */
static size_t send_next(struct odl_rail *rail, struct odl_job *job)
{
	struct odl_fetch_frame frame = job->next;
	u32 offset = le32_to_cpu(frame.fetch.source_offset) + le32_to_cpu(frame.fetch.position);
	size_t left = odl_fetch_left(&frame.fetch), lent = 0, copied = 0;
	struct odl_grant *grant = job->grant;
	unsigned int frames = 0;

	if (!grant->pin.ended && frame.fetch.way != ODL_TB5_WAY_PLACED &&
	    le16_to_cpu(frame.header.dst_host) == rail->wire->peer_lid)
		lent = odl_run_send(rail->wire, grant, offset, left, &frames);
	if (lent)
		frame.header.kind = ODL_KIND_RUN;
	else if (grant->pin.ended)
		frame.fetch.status = ODL_TB5_FETCH_REFUSED;
	else if (grant->pin.dmabuf && left)
		frame.fetch.status = ODL_TB5_FETCH_NO_WAY;
	else
		copied = min(left, ODL_PLACED_ROOM);
	frame.fetch.link = cpu_to_le32(frames);
	send_frame(rail, job, &frame, copied);

	odl_transit_charge(rail, odl_frame_cost(&frame.header) + lent * odl_frame_ways(&frame.header));
	grant->sent[ODL_TB5_WAY_DIRECT_SEND] += lent;
	grant->sent[ODL_TB5_WAY_PLACED] += copied;
	return lent + copied;
}

/* Under tx_lock. The wire has room. Gives the first job a turn. */
void odl_jobs_send(struct odl_rail *rail)
{
	struct odl_job *job = get_job(rail);
	size_t size;

	if (!job)
		return;
	spin_lock(&job->grant->pin.lock);
	/* It may have moved to another rail before its lock was ours. */
	if (job->rail == rail) {
		size = send_next(rail, job);
		le32_add_cpu(&job->next.fetch.position, size);
		if (!size || !odl_fetch_left(&job->next.fetch))
			dequeue(job);
	}
	spin_unlock(&job->grant->pin.lock);
	odl_grant_put(job->grant);
}

/* With bottom halves off. Drops the rail's jobs. Each goes on when it is asked for again. */
void odl_jobs_purge(struct odl_rail *rail)
{
	struct odl_job *job;

	while (!list_empty(&rail->jobs) && (job = get_job(rail))) {
		spin_lock(&job->grant->pin.lock);
		if (job->rail == rail)
			dequeue(job);
		spin_unlock(&job->grant->pin.lock);
		odl_grant_put(job->grant);
	}
}

/* Under tx_lock. Whether a job waits for room on the wire. */
bool odl_jobs_ready(struct odl_rail *rail)
{
	if (!rail->up || !rail->wire)
		odl_jobs_purge(rail);
	return rail->up && rail->wire && !list_empty(&rail->jobs);
}

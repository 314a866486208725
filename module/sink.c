// SPDX-License-Identifier: GPL-2.0
/*
 * The sink's side of a fetch. All of it runs under the pin's lock.
 *
 * A landing takes its bytes once and in order. The first gap closes it, as the
 * last byte does, and a closed landing takes nothing. So a late or repeated frame
 * cannot reach memory that has been used again since the report.
 */

#include "direct.h"

/* The frame that asks the source for a landing's bytes. */
struct odl_fetch_frame odl_landing_ask(const struct odl_landing *landing)
{
	struct odl_fetch_frame ask = landing->report;

	ask.header.kind = ODL_KIND_ASK;
	ask.header.dst_host = cpu_to_le16(landing->grant->peer_lid);
	ask.header.dst_port = cpu_to_le16(landing->grant->peer_port);
	return ask;
}

/* Closes a landing, and reports it. For one that is closed, it repeats the report. */
void odl_landing_close(struct odl_rail *rail, struct odl_landing *landing)
{
	struct odl_fetch_frame report;

	if (landing->state != ODL_LANDING_CLOSED && landing->grant->pin.ended)
		landing->report.fetch.status = ODL_TB5_FETCH_REFUSED;
	report = landing->report;
	if (landing->state != ODL_LANDING_CLOSED && !odl_fetch_left(&report.fetch) &&
	    report.header.dst_host != report.header.src_host)
		odl_host_count_served(rail->cable->host, landing->grant->port);
	landing->state = ODL_LANDING_CLOSED;
	odl_fetch_send(rail, &report);
}

static void refuse(struct odl_rail *rail, struct odl_landing *landing, u8 status)
{
	landing->report.fetch.status = status;
	odl_landing_close(rail, landing);
}

static void land(struct odl_rail *rail, struct odl_landing *landing, const void *bytes, size_t size)
{
	struct odl_tb5_fetch *fetch = &landing->report.fetch;

	odl_pages_write(&landing->grant->pin,
			le32_to_cpu(fetch->sink_offset) + le32_to_cpu(fetch->position), bytes, size);
	le32_add_cpu(&fetch->position, size);
	landing->grant->landed[fetch->way] += size;
	rail->stats.rx_copied_bytes += size;
	rail->stats.rx_placed_bytes += size;
}

static void ask(struct odl_rail *rail, struct odl_landing *landing)
{
	struct odl_fetch_frame frame = odl_landing_ask(landing);

	odl_fetch_send(rail, &frame);
}

/* Whether the direct ring could take the fetch, and is better than a run. */
static bool suits_direct_ring(const struct odl_grant *grant, const struct odl_tb5_fetch *fetch)
{
	u32 sink = grant->pin.start + le32_to_cpu(fetch->sink_offset);
	u32 source = le64_to_cpu(fetch->source) + le32_to_cpu(fetch->source_offset);
	u32 length = le32_to_cpu(fetch->length);

	if (fetch->way < ODL_TB5_WAY_DIRECT_RECEIVE || sink % ODL_TB5_FRAME_SIZE)
		return false;
	/* Only a frame that is alone on the ring may be short: a longer one could take its place. */
	if (grant->pin.dmabuf)
		return length < ODL_TB5_FRAME_SIZE || length % ODL_TB5_FRAME_SIZE == 0;
	return (source | length) % ODL_TB5_FRAME_SIZE == 0;
}

/* Begins a fetch that is new. @size bytes follow it in its frame. */
static void open_landing(struct odl_rail *rail, struct odl_landing *landing, const void *bytes,
			 size_t size)
{
	struct odl_tb5_fetch *fetch = &landing->report.fetch;
	struct odl_grant *grant = landing->grant;

	landing->state = ODL_LANDING_OPEN;
	if (!odl_grant_allows(grant, ODL_TB5_GRANT_WRITE, fetch->sink_offset, fetch->length) ||
	    size != (fetch->source ? 0 : le32_to_cpu(fetch->length))) {
		refuse(rail, landing, ODL_TB5_FETCH_REFUSED);
	} else if (!size && suits_direct_ring(grant, fetch) && odl_direct_queue(rail, landing)) {
		return;
	} else if (grant->pin.dmabuf) {
		refuse(rail, landing, ODL_TB5_FETCH_NO_WAY);
	} else if (size) {
		fetch->way = ODL_TB5_WAY_PLACED;
		land(rail, landing, bytes, size);
		odl_landing_close(rail, landing);
	} else {
		fetch->way = min_t(u8, fetch->way, ODL_TB5_WAY_DIRECT_SEND);
		ask(rail, landing);
	}
}

static void take_fetch(struct odl_rail *rail, struct odl_landing *landing,
		       const struct odl_fetch_frame *frame, const void *bytes)
{
	u64 number = odl_fetch_number(&frame->fetch);
	u64 latest = odl_fetch_number(&landing->report.fetch);

	if (!number || number < latest || landing->state == ODL_LANDING_DIRECT) {
		/* It is late, or the direct ring will report it. */
	} else if (number > latest) {
		landing->report = odl_fetch_answer(frame, ODL_TB5_KIND_REPORT);
		open_landing(rail, landing, bytes, odl_frame_length(&frame->header) - sizeof(*frame));
	} else if (landing->state == ODL_LANDING_OPEN && !landing->grant->pin.ended) {
		ask(rail, landing);
	} else {
		odl_landing_close(rail, landing);
	}
}

/**
 * odl_sink_fetch() - take a fetch, with bottom halves off
 * @rail: the rail that it came by. If bytes follow, its rx_lock is held.
 * @frame: a copy of its start
 * @bytes: what follows that
 */
void odl_sink_fetch(struct odl_rail *rail, const struct odl_fetch_frame *frame, const void *bytes)
{
	struct odl_fetch_frame report;
	struct odl_grant *grant;

	rcu_read_lock();
	grant = odl_grant_find(rail->cable->host, frame->fetch.sink, &frame->header);
	if (grant) {
		spin_lock(&grant->pin.lock);
		take_fetch(rail, &grant->landings[odl_fetch_slot(&frame->fetch)], frame, bytes);
		spin_unlock(&grant->pin.lock);
	} else {
		report = odl_fetch_answer(frame, ODL_TB5_KIND_REPORT);
		report.fetch.status = ODL_TB5_FETCH_REFUSED;
		odl_fetch_send(rail, &report);
	}
	rcu_read_unlock();
}

static bool place(struct odl_rail *rail, struct odl_landing *landing,
		  const struct odl_fetch_frame *frame, const struct kvec *pieces, unsigned int count)
{
	struct odl_tb5_fetch *fetch = &landing->report.fetch;
	u32 position = le32_to_cpu(frame->fetch.position);
	size_t size = 0;
	unsigned int i;

	if (frame->fetch.number != fetch->number || landing->state == ODL_LANDING_CLOSED)
		return false;
	if (frame->fetch.status) {
		fetch->status = min_t(u8, frame->fetch.status, ODL_TB5_FETCH_NO_WAY);
		if (landing->state == ODL_LANDING_OPEN)
			odl_landing_close(rail, landing);
		return true;
	}
	if (landing->state != ODL_LANDING_OPEN || position < le32_to_cpu(fetch->position))
		return false;

	fetch->marked |= !!(le16_to_cpu(frame->header.length) & ODL_TB5_LENGTH_MARK);
	for (i = 0; i < count; i++)
		size += pieces[i].iov_len;
	/* An empty frame does not tell which way the bytes before it took. */
	if (frame->header.kind == ODL_KIND_RUN)
		fetch->way = ODL_TB5_WAY_DIRECT_SEND;
	else if (size || !fetch->position)
		fetch->way = ODL_TB5_WAY_PLACED;
	if (position != le32_to_cpu(fetch->position) || !size || size > odl_fetch_left(fetch) ||
	    landing->grant->pin.ended) {
		odl_landing_close(rail, landing);
		return false;
	}
	for (i = 0; i < count; i++)
		land(rail, landing, pieces[i].iov_base, pieces[i].iov_len);
	if (!odl_fetch_left(fetch))
		odl_landing_close(rail, landing);
	return true;
}

/**
 * odl_sink_place() - take a frame from a source, under rx_lock
 * @rail: the rail that it came by
 * @frame: a copy of its start
 * @pieces: the bytes that it brings. With none, it says that its position has been sent up to.
 * @count: the number of @pieces
 *
 * Return: whether it was taken.
 */
bool odl_sink_place(struct odl_rail *rail, const struct odl_fetch_frame *frame,
		    const struct kvec *pieces, unsigned int count)
{
	unsigned int slot = odl_fetch_slot(&frame->fetch);
	struct odl_grant *grant;
	bool taken = false;

	rcu_read_lock();
	grant = odl_grant_find(rail->cable->host, frame->fetch.sink, &frame->header);
	if (grant && grant->rights & ODL_TB5_GRANT_WRITE && odl_fetch_number(&frame->fetch)) {
		spin_lock(&grant->pin.lock);
		taken = place(rail, &grant->landings[slot], frame, pieces, count);
		spin_unlock(&grant->pin.lock);
	}
	rcu_read_unlock();
	return taken;
}

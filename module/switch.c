// SPDX-License-Identifier: GPL-2.0
/*
 * Where each frame goes. Transmit takes one frame from each port in turn, and
 * gives it to the wire, to a port of this host, or to a rail that leads to its
 * host. The ports together share the wire with the transit queue. Receive gives
 * each frame to its port, answers for one that is closed, and forwards those for
 * other hosts.
 *
 * Nothing here waits for a process: a frame that does not fit is dropped.
 */

#include "direct.h"

/**
 * struct odl_pass - one call of odl_switch_transmit()
 * @waiting: the senders that found no room
 * @full: the wire has been found full. Room that appears later is left for the
 *	next pass, so that it goes to the sender whose turn it is.
 */
struct odl_pass {
	struct list_head waiting;
	bool full;
};

static bool has_room(struct odl_rail *rail, struct odl_pass *pass)
{
	if (!pass->full)
		pass->full = !odl_wire_has_room(rail->wire);
	return !pass->full;
}

static struct odl_tb5_frame notice_for(const struct odl_tb5_frame *frame)
{
	return (struct odl_tb5_frame) {
		.version = ODL_TB5_FRAME_VERSION,
		.kind = ODL_TB5_KIND_PORT_GONE,
		.length = cpu_to_le16(sizeof(*frame)),
		.dst_host = frame->src_host,
		.dst_port = frame->src_port,
		.src_host = frame->dst_host,
		.src_port = frame->dst_port,
	};
}

/*
 * Under rx_lock. Returns 0, -ENOENT for a closed port, or -ENOBUFS for a full
 * one. A frame from @afar, beyond the neighbour, can reach only a host port.
 */
static int deliver(struct odl_rail *rail, const struct odl_tb5_frame *header, const void *payload,
		   bool afar)
{
	struct odl_port *port = xa_load(&rail->ports, le16_to_cpu(header->dst_port));
	int err;

	if (port && (port->of_host || !afar))
		err = odl_port_deliver(port, header, payload);
	else
		err = odl_host_deliver(rail->cable->host, header, payload);

	if (!err)
		rail->stats.rx_copied_bytes += odl_frame_length(header);
	else if (err == -ENOENT)
		rail->stats.rx_no_port++;
	else
		rail->stats.rx_dropped++;
	return err;
}

/* Tells a sender on this host that its frame's port is gone. */
static void bounce(struct odl_rail *rail, const struct odl_tb5_frame *header)
{
	struct odl_tb5_frame notice = notice_for(header);

	spin_lock(&rail->rx_lock);
	deliver(rail, &notice, &notice, false);
	spin_unlock(&rail->rx_lock);
}

static void send_local(struct odl_rail *rail, struct odl_tb5_frame *header, const void *payload)
{
	bool loopback = rail->cable->loopback;
	int err;

	header->version = ODL_TB5_FRAME_VERSION;
	rail->stats.local_frames++;
	rail->stats.local_bytes += odl_frame_length(header);
	if (loopback)
		odl_count_sent(rail, header);

	spin_lock(&rail->rx_lock);
	err = deliver(rail, header, payload, false);
	if (!err && loopback)
		odl_count_received(rail, header);
	spin_unlock(&rail->rx_lock);
	if (err == -ENOENT)
		bounce(rail, header);
}

/* This and the next three return false if the frame has to wait for the wire. */
static bool send_on_wire(struct odl_rail *rail, struct odl_pass *pass,
			 const struct odl_tb5_frame *header, const void *payload)
{
	if (!has_room(rail, pass))
		return false;
	odl_wire_send(rail->wire, header, payload);
	odl_count_sent(rail, header);
	odl_transit_charge(rail, odl_frame_cost(header));
	return true;
}

/* For a port of one cable. */
static bool send_to_peer(struct odl_rail *rail, struct odl_pass *pass,
			 const struct odl_tb5_frame *header, const void *payload)
{
	if (rail->up && rail->wire && le16_to_cpu(header->dst_host) == rail->wire->peer_lid)
		return send_on_wire(rail, pass, header, payload);
	rail->stats.tx_dropped++;
	/* Such as a peer that has come back with a new id: its old ports are gone. */
	if (rail->up)
		bounce(rail, header);
	return true;
}

/* For a host port. */
static bool send_by_route(struct odl_rail *rail, struct odl_pass *pass,
			  struct odl_tb5_frame *header, const void *payload)
{
	struct odl_host *host = rail->cable->host;
	u64 cables = odl_route_cables(host, le16_to_cpu(header->dst_host));

	if (rail->up && rail->wire && cables & BIT_ULL(rail->cable->index)) {
		odl_frame_split(header, hweight64(cables));
		return send_on_wire(rail, pass, header, payload);
	}
	if (!odl_transit_route(host, header, payload))
		rail->stats.tx_dropped++;
	return true;
}

/* A fetch for a sink of this host brings no bytes. */
static void fetch_here(struct odl_rail *rail, const struct odl_tb5_frame *header,
		       const void *payload)
{
	struct odl_fetch_frame frame = { .header = *header };

	frame.header.length = cpu_to_le16(sizeof(frame));
	memcpy(&frame.fetch, payload, sizeof(frame.fetch));
	/* The process can still write the slot, so the compiler must not read that again. */
	barrier();
	odl_sink_fetch(rail, &frame, NULL);
}

static bool may_send(const struct odl_port *port, u8 kind, size_t length)
{
	if (kind == ODL_TB5_KIND_FETCH)
		return port->of_host && length >= ODL_FETCH_HEADER;
	return !(kind & ODL_TB5_KIND_LINK) && length >= sizeof(struct odl_tb5_frame);
}

static bool send_frame(struct odl_rail *rail, struct odl_pass *pass, struct odl_port *port,
		       const struct odl_tb5_frame *frame)
{
	/* The process can still write the slot, so only this copy is checked and used. */
	struct odl_tb5_frame header = {
		.version = READ_ONCE(frame->version),
		.kind = READ_ONCE(frame->kind),
		.length = READ_ONCE(frame->length),
		.dst_host = READ_ONCE(frame->dst_host),
		.dst_port = READ_ONCE(frame->dst_port),
		.src_host = cpu_to_le16(odl_host_lid(rail->cable->host)),
		.src_port = cpu_to_le16(port->number),
	};
	u8 version = port->of_host ? header.version & ~ODL_PATH_MASK : header.version;
	size_t length = le16_to_cpu(header.length);

	if (version != ODL_TB5_FRAME_VERSION || !may_send(port, header.kind, length) ||
	    length > ODL_TB5_FRAME_SIZE) {
		rail->stats.tx_errors++;
	} else if (header.dst_host == header.src_host && header.kind == ODL_TB5_KIND_FETCH) {
		fetch_here(rail, &header, frame + 1);
	} else if (header.dst_host == header.src_host) {
		send_local(rail, &header, frame + 1);
	} else if (le16_to_cpu(header.dst_port) > ODL_TB5_MAX_PORT) {
		rail->stats.tx_dropped++;
		bounce(rail, &header);
	} else if (port->of_host) {
		return send_by_route(rail, pass, &header, frame + 1);
	} else {
		return send_to_peer(rail, pass, &header, frame + 1);
	}
	return true;
}

/* A port that has been bound again must not be reported behind its first frames. */
static bool is_outdated(struct odl_rail *rail, const struct odl_tb5_frame *notice)
{
	u16 number = le16_to_cpu(notice->src_port);

	return xa_load(&rail->cable->host->ports, number) ||
	       (le16_to_cpu(notice->dst_host) == rail->wire->peer_lid &&
		xa_load(&rail->ports, number));
}

/* A notice goes back by the rail that the frame came by. */
static bool send_notice(struct odl_rail *rail, struct odl_pass *pass)
{
	struct odl_tb5_frame notice;

	if (kfifo_is_empty(&rail->notices) || !has_room(rail, pass) ||
	    !kfifo_get(&rail->notices, &notice))
		return false;
	if (!is_outdated(rail, &notice))
		odl_wire_send(rail->wire, &notice, &notice);
	return true;
}

/* Gives the first sender its turn, and returns whether a frame moved. */
static bool serve_sender(struct odl_rail *rail, struct odl_pass *pass)
{
	struct odl_port *port = list_first_entry(&rail->senders, struct odl_port, turn);
	const struct odl_tb5_frame *frame = odl_port_peek(port);

	if (!frame) {
		list_del_init(&port->turn);
		return false;
	}
	if (!send_frame(rail, pass, port, frame)) {
		list_move_tail(&port->turn, &pass->waiting);
		return false;
	}
	odl_port_consume(port);
	list_move_tail(&port->turn, &rail->senders);
	return true;
}

/* Likewise, when the first sender is odl0. */
static bool serve_outlet(struct odl_rail *rail, struct odl_pass *pass)
{
	struct list_head *turn = &rail->outlet.turn;

	if (!odl_outlet_ready(rail)) {
		list_del_init(turn);
		return false;
	}
	if (!has_room(rail, pass)) {
		list_move_tail(turn, &pass->waiting);
		return false;
	}
	odl_outlet_send(rail);
	list_move_tail(turn, &rail->senders);
	return true;
}

/* Likewise, when it is the fetches that peers have asked for. Their turn may be a run. */
static bool serve_jobs(struct odl_rail *rail, struct odl_pass *pass)
{
	if (!odl_jobs_ready(rail)) {
		list_del_init(&rail->jobs_turn);
		return false;
	}
	if (!has_room(rail, pass)) {
		list_move_tail(&rail->jobs_turn, &pass->waiting);
		return false;
	}
	odl_jobs_send(rail);
	list_move_tail(&rail->jobs_turn, &rail->senders);
	return true;
}

static bool serve_first(struct odl_rail *rail, struct odl_pass *pass)
{
	if (list_is_first(&rail->outlet.turn, &rail->senders))
		return serve_outlet(rail, pass);
	if (list_is_first(&rail->jobs_turn, &rail->senders))
		return serve_jobs(rail, pass);
	return serve_sender(rail, pass);
}

/* Moves one of this host's frames, if any can move. */
static bool serve_senders(struct odl_rail *rail, struct odl_pass *pass)
{
	while (!list_empty(&rail->senders))
		if (serve_first(rail, pass))
			return true;
	return false;
}

/* Sends one frame of the transit queue, if there is one and room for it. */
static bool serve_transit(struct odl_rail *rail, struct odl_pass *pass, bool in_turn)
{
	if (!READ_ONCE(rail->transit.length))
		return false;
	if (!rail->up || !rail->wire) {
		odl_transit_purge(rail);
		return false;
	}
	return has_room(rail, pass) && odl_transit_send(rail, in_turn);
}

/* Whether other hosts' frames have passed lately, so that a small one may come at any time. */
static bool carries_transit(const struct odl_rail *rail)
{
	return jiffies - rail->transit_at < HZ;
}

/* Whether one sender has the rail to itself, and has nothing small to overtake its own bulk. */
static bool has_one_sender(struct odl_rail *rail)
{
	if (!list_empty(&rail->outlet.turn))
		return xa_empty(&rail->ports);
	return rail->only_port && !READ_ONCE(rail->only_port->control->short_queue);
}

/* Returns false if a credit frame or a probe has to wait for the wire. */
static bool prepare_wire(struct odl_rail *rail)
{
	struct odl_queue *queue = &rail->wire->queue;

	queue->deep = !odl_params.tx_depth && has_one_sender(rail) && !carries_transit(rail);
	queue->full = false;
	return odl_wire_send_credits(rail->wire);
}

/* Under tx_lock. Returns the frames moved; from ODL_BATCH on, more may be ready. */
unsigned int odl_switch_transmit(struct odl_rail *rail)
{
	bool credits_wait = rail->wire && !prepare_wire(rail);
	struct odl_pass pass = { .waiting = LIST_HEAD_INIT(pass.waiting) };
	unsigned int moved = 0, before;

	if (list_empty(&rail->jobs_turn) && !list_empty(&rail->jobs))
		list_add_tail(&rail->jobs_turn, &rail->senders);
	do {
		before = moved;
		moved += send_notice(rail, &pass);
		moved += serve_transit(rail, &pass, true) || serve_senders(rail, &pass) ||
			 serve_transit(rail, &pass, false);
	} while (moved > before && moved < ODL_BATCH);
	/* Those that found no room go first next time. */
	list_splice(&pass.waiting, &rail->senders);
	WRITE_ONCE(rail->backlog, credits_wait || !list_empty(&rail->senders) ||
		   !kfifo_is_empty(&rail->notices));
	return rail->direct ? moved + odl_direct_transmit(rail->direct) : moved;
}

static void receive_for_port(struct odl_rail *rail, const struct odl_tb5_frame *frame)
{
	struct odl_tb5_frame header = odl_frame_arrived(frame);
	bool afar = le16_to_cpu(header.src_host) != rail->wire->peer_lid;
	int err = deliver(rail, &header, frame + 1, afar);

	if (!err)
		odl_count_received(rail, &header);
	/* A notice that does not fit is made again for the sender's next frame. */
	else if (err == -ENOENT && header.kind != ODL_TB5_KIND_PORT_GONE)
		kfifo_put(&rail->notices, notice_for(&header));
}

static void receive_frame(struct odl_rail *rail, const struct odl_tb5_frame *frame)
{
	u16 lid = odl_host_lid(rail->cable->host);

	/* One of ours has come round. Dropping it also keeps others from posing as our ports. */
	if (le16_to_cpu(frame->src_host) == lid)
		rail->stats.transit_expired++;
	else if (le16_to_cpu(frame->dst_host) != lid && odl_kind_is_routed(frame->kind))
		odl_forward(rail, frame);
	else if (!(frame->kind & ODL_TB5_KIND_LINK) || frame->kind == ODL_TB5_KIND_PORT_GONE ||
		 frame->kind == ODL_TB5_KIND_REPORT)
		receive_for_port(rail, frame);
	else if (odl_kind_is_about_fetch(frame->kind))
		odl_fetch_receive(rail, frame);
	else if (frame->kind == ODL_KIND_IP)
		odl_netdev_receive(rail, frame);
	else if (frame->kind == ODL_KIND_MESSAGE || frame->kind == ODL_KIND_PONG)
		odl_mailbox_receive(rail, frame);
	else
		rail->stats.rx_errors++;
}

/* Under rx_lock. Returns the buffers taken; from ODL_BATCH on, more may be ready. */
unsigned int odl_switch_receive(struct odl_rail *rail)
{
	struct odl_buffer *buffer;
	unsigned int taken;

	for (taken = 0; rail->wire && taken < ODL_BATCH; taken++) {
		if (!odl_wire_receive(rail->wire, &buffer))
			break;
		if (!buffer)
			continue;
		receive_frame(rail, buffer->data);
		odl_run_drop(rail->wire);
		odl_wire_repost(rail->wire, buffer);
	}
	return rail->direct ? taken + odl_direct_receive(rail->direct) : taken;
}

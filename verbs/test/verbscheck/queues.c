/* The state machine, the depth of queues, waiting for a receiver, and events. */
#include "check.h"

#include <signal.h>
#include <sys/wait.h>

CASE(state_machine)
{
	struct side a = {0};
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 2};
	struct ibv_qp_init_attr init;

	open_side(&a);
	a.peer = a.self;
	EQUAL(post_receive(&a, 0, element(&a, 0, 8)), EINVAL);
	EQUAL(move_to(&a, IBV_QPS_RTR), EINVAL);
	EQUAL(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), EINVAL);
	EQUAL(ibv_modify_qp(a.qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
	      EINVAL);
	EQUAL(state_of(&a), IBV_QPS_RESET);
	EQUAL(move_to(&a, IBV_QPS_INIT), 0);
	EQUAL(post_receive(&a, 0, element(&a, 0, 8)), 0);
	EQUAL(move_to(&a, IBV_QPS_RTS), EINVAL);
	EQUAL(move_to(&a, IBV_QPS_RTR), 0);
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), EINVAL);
	EQUAL(move_to(&a, IBV_QPS_RTS), 0);
	EQUAL(ibv_modify_qp(a.qp, &attr, IBV_QP_QKEY), EINVAL);

	EQUAL(ibv_query_qp(a.qp, &attr, ~0, &init), 0);
	EQUAL(attr.qp_state, IBV_QPS_RTS);
	EQUAL(attr.dest_qp_num, a.self.qpn);
	EQUAL(attr.ah_attr.dlid, a.self.lid);
	EQUAL(attr.rnr_retry, 7);
	EQUAL(init.cap.max_send_wr, DEPTH);
	CHECK(init.send_cq == a.cq && init.qp_type == IBV_QPT_RC);

	/* It is joined to itself, as NCCL's flush queue pair is. */
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	COMPLETES(&a, IBV_WC_SUCCESS);
}

CASE(error_state_flushes_in_order)
{
	struct side a = {0}, b = {0};
	uint64_t next[2] = {0, 100};

	open_pair(&a, &b);

	struct ibv_send_wr wr = request(&a, IBV_WR_SEND, NULL);

	wr.send_flags = 0;
	for (wr.wr_id = 0; wr.wr_id < 6; wr.wr_id++) {
		if (wr.wr_id == 4)
			EQUAL(move_to(&a, IBV_QPS_ERR), 0);
		EQUAL(post(&a, wr) | post_receive(&a, 100 + wr.wr_id, element(&a, 0, 8)), 0);
	}
	for (int i = 0; i < 12; i++) {
		struct ibv_wc wc = completion(&a);

		EQUAL(wc.status, IBV_WC_WR_FLUSH_ERR);
		EQUAL(wc.wr_id, next[wc.wr_id >= 100]++);
	}

	/* RESET takes away completions that were not polled. */
	EQUAL(post(&a, wr), 0);
	reconnect(&a, &b);
	CHECK(stays_empty(&a));
	EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, NULL)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
}

CASE(drained_queue_holds_new_sends)
{
	struct side a = {0}, b = {0};
	char text[] = "held";
	struct ibv_sge sge = {.addr = (uintptr_t)text, .length = sizeof(text)};

	open_pair(&a, &b);

	struct ibv_send_wr wr = request(&a, IBV_WR_RDMA_WRITE, &sge);

	wr.send_flags |= IBV_SEND_INLINE;
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	EQUAL(move_to(&a, IBV_QPS_SQD), 0);
	EQUAL(post(&a, wr), 0);
	explicit_bzero(text, sizeof(text));
	CHECK(!readable(a.context->async_fd, 20));
	EQUAL(post_receive(&b, 0, element(&b, 0, 0)), 0);
	EQUAL(async_event(&a), IBV_EVENT_SQ_DRAINED);
	EQUAL(completion(&a).opcode, IBV_WC_SEND);
	CHECK(stays_empty(&a));
	EQUAL(ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	EQUAL(strcmp((char *)b.memory, "held"), 0);
}

CASE(queues_hold_what_they_advertise)
{
	struct side a = {0};
	struct ibv_device_attr device;

	open_side(&a);
	EQUAL(ibv_query_device(a.context, &device), 0);

	uint32_t depth = device.max_qp_wr;
	struct ibv_qp_init_attr attr = {
		.send_cq = a.cq,
		.recv_cq = a.cq,
		.qp_type = IBV_QPT_RC,
		.cap = {depth + 1, depth, device.max_sge, device.max_sge, 0}};

	REFUSED(ibv_create_qp(a.pd, &attr), EINVAL);
	attr.cap.max_send_wr--;
	CHECK(a.qp = ibv_create_qp(a.pd, &attr));
	EQUAL(ibv_resize_cq(a.cq, 2 * depth), 0);
	a.self.qpn = a.qp->qp_num;
	connect_to(&a, a.self);

	/* No receive is posted, so none of these can finish. */
	struct ibv_send_wr wr = request(&a, IBV_WR_SEND_WITH_IMM, NULL);

	for (wr.imm_data = 0; wr.imm_data < depth; wr.imm_data++)
		EQUAL(post(&a, wr), 0);
	EQUAL(post(&a, wr), ENOMEM);
	for (uint32_t i = 0; i < depth; i++)
		EQUAL(post_receive(&a, i, element(&a, 0, 0)), 0);
	EQUAL(post_receive(&a, 0, element(&a, 0, 0)), ENOMEM);
	for (uint32_t i = 0, received = 0; i < 2 * depth; i++) {
		struct ibv_wc wc = completion(&a);

		EQUAL(wc.status, IBV_WC_SUCCESS);
		if (wc.opcode == IBV_WC_RECV)
			CHECK(wc.wr_id == received && wc.imm_data == received++);
	}
	EQUAL(post(&a, wr), 0);

	int made = 2;

	while (create_qp(&a))
		made++;
	EQUAL(errno, ENOMEM);
	EQUAL(made, device.max_qp);
}

CASE(list_stops_at_the_bad_request)
{
	struct side a = {0}, b = {0};
	struct ibv_send_wr list[DEPTH + 1], *bad;

	open_pair(&a, &b);
	for (int i = 0; i <= DEPTH; i++) {
		list[i] = request(&a, IBV_WR_RDMA_WRITE, NULL);
		list[i].wr_id = i;
		list[i].send_flags = i == DEPTH - 1 ? IBV_SEND_SIGNALED : 0;
		list[i].next = i < DEPTH ? &list[i + 1] : NULL;
	}
	/* One completion frees the slots of the unsignalled requests before it. */
	for (int round = 0; round < 3; round++) {
		EQUAL(ibv_post_send(a.qp, list, &bad), ENOMEM);
		CHECK(bad == &list[DEPTH]);
		EQUAL(completion(&a).wr_id, DEPTH - 1);
	}
	list[1].num_sge = 5;
	EQUAL(ibv_post_send(a.qp, list, &bad), EINVAL);
	CHECK(bad == &list[1]);
}

CASE(send_waits_for_its_receiver)
{
	struct side a = {0}, b = {0};

	open_side(&a);
	open_side(&b);
	connect_to(&a, b.self);
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	CHECK(stays_empty(&a));
	b.peer = a.self;
	EQUAL(move_to(&b, IBV_QPS_INIT) || move_to(&b, IBV_QPS_RTR), 0);
	CHECK(stays_empty(&a));
	EQUAL(post_receive(&b, 0, element(&b, 0, 0)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	COMPLETES(&b, IBV_WC_SUCCESS);
	EQUAL(async_event(&b), IBV_EVENT_COMM_EST);

	a.impatient = true;
	reconnect(&a, &b);
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	COMPLETES(&a, IBV_WC_RNR_RETRY_EXC_ERR);

	EQUAL(move_to(&a, IBV_QPS_RESET), 0);
	connect_to(&a, (struct address){0});
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	COMPLETES(&a, IBV_WC_RETRY_EXC_ERR);
}

CASE(dead_peer_fails_requests)
{
	struct side side = {0};
	pid_t child = open_across_processes(&side);

	if (!child)
		pause();
	EQUAL(post(&side, request(&side, IBV_WR_RDMA_WRITE, NULL)), 0);
	COMPLETES(&side, IBV_WC_SUCCESS);
	EQUAL(post(&side, request(&side, IBV_WR_SEND, NULL)), 0);
	EQUAL(kill(child, SIGKILL), 0);
	EQUAL(waitpid(child, NULL, 0), child);
	COMPLETES(&side, IBV_WC_RETRY_EXC_ERR);
}

CASE(peer_that_finishes_goes_unnoticed)
{
	struct side side = {0};
	pid_t child = open_across_processes(&side);

	EQUAL(post_receive(&side, 0, element(&side, 0, 0)), 0);
	if (!child) {
		COMPLETES(&side, IBV_WC_SUCCESS);
		close_side(&side);
		return;
	}
	EQUAL(post(&side, request(&side, IBV_WR_SEND, NULL)), 0);
	await_child(child);
	COMPLETES(&side, IBV_WC_SUCCESS);
	CHECK(stays_empty(&side) && !readable(side.context->async_fd, 0));
	EQUAL(state_of(&side), IBV_QPS_RTS);

	/* A later request fails only when its retries, of half a minute, have run out. */
	EQUAL(post(&side, request(&side, IBV_WR_SEND, NULL)), 0);
	CHECK(stays_empty(&side));
	EQUAL(move_to(&side, IBV_QPS_RESET), 0);
	side.impatient = true;
	connect_to(&side, side.peer);
	EQUAL(post(&side, request(&side, IBV_WR_SEND, NULL)), 0);
	COMPLETES(&side, IBV_WC_RETRY_EXC_ERR);
}

static void deliver(struct side *a, struct side *b, unsigned int flags)
{
	struct ibv_send_wr wr = request(a, IBV_WR_SEND, NULL);

	wr.send_flags |= flags;
	EQUAL(post_receive(b, 0, element(b, 0, 0)) | post(a, wr), 0);
	COMPLETES(a, IBV_WC_SUCCESS);
}

static void take_cq_event(struct side *side)
{
	struct ibv_cq *cq;
	void *context;

	EQUAL(ibv_get_cq_event(side->channel, &cq, &context), 0);
	CHECK(cq == side->cq && context == side);
	ibv_ack_cq_events(cq, 1);
}

CASE(completion_events)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);
	deliver(&a, &b, IBV_SEND_SOLICITED);
	EQUAL(ibv_req_notify_cq(b.cq, true), 0);
	deliver(&a, &b, 0);
	CHECK(!readable(b.channel->fd, 0));
	deliver(&a, &b, IBV_SEND_SOLICITED);
	take_cq_event(&b);

	EQUAL(ibv_req_notify_cq(b.cq, false), 0);
	deliver(&a, &b, 0);
	deliver(&a, &b, 0);
	take_cq_event(&b);
	CHECK(!readable(b.channel->fd, 0));

	/* Nobody polls from here on. */
	EQUAL(ibv_req_notify_cq(a.cq, false) | post(&a, request(&a, IBV_WR_RDMA_WRITE, NULL)), 0);
	take_cq_event(&a);
	COMPLETES(&a, IBV_WC_SUCCESS);

	/* An event that was never read goes with its queue. */
	EQUAL(ibv_req_notify_cq(b.cq, false), 0);
	deliver(&a, &b, 0);
	CHECK(readable(b.channel->fd, 0));
	EQUAL(ibv_destroy_qp(b.qp) || ibv_destroy_cq(b.cq), 0);
	CHECK(!readable(b.channel->fd, 0));
}

CASE(completion_queue_resizes_and_overruns)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);
	for (int i = 0; i < 3; i++)
		deliver(&a, &b, 0);
	EQUAL(ibv_resize_cq(b.cq, 2), EINVAL);
	EQUAL(ibv_resize_cq(b.cq, 4), 0);
	for (int i = 3; i <= b.cq->cqe; i++)
		deliver(&a, &b, 0);
	EQUAL(async_event(&b), IBV_EVENT_CQ_ERR);
	for (int i = 0; i < b.cq->cqe; i++)
		COMPLETES(&b, IBV_WC_SUCCESS);
	CHECK(ibv_poll_cq(b.cq, 1, &(struct ibv_wc){0}) < 0);
}

CASE(shared_queue_events)
{
	struct side a = {0}, b = {.shares_receives = true};
	struct ibv_srq_attr attr = {.srq_limit = DEPTH - 1};

	open_pair(&a, &b);
	for (int i = 0; i < DEPTH; i++)
		EQUAL(post_receive(&b, i, element(&b, 0, 0)), 0);
	EQUAL(post_receive(&b, 0, element(&b, 0, 0)), ENOMEM);
	EQUAL(ibv_modify_srq(b.srq, &attr, IBV_SRQ_LIMIT), 0);
	for (int i = 0; i < 2; i++) {
		CHECK(!readable(b.context->async_fd, 0));
		EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
		COMPLETES(&a, IBV_WC_SUCCESS);
	}
	EQUAL(async_event(&b), IBV_EVENT_SRQ_LIMIT_REACHED);
	EQUAL(ibv_query_srq(b.srq, &attr), 0);
	EQUAL(attr.srq_limit, 0);
	EQUAL(ibv_destroy_srq(b.srq), EBUSY);
	EQUAL(move_to(&b, IBV_QPS_ERR), 0);
	EQUAL(async_event(&b), IBV_EVENT_QP_LAST_WQE_REACHED);

	/* The two completions go with the reset, and their slots return to the shared queue. */
	reconnect(&a, &b);
	deliver(&a, &b, 0);
	EQUAL(post_receive(&b, 0, element(&b, 0, 0)), 0);
	EQUAL(completion(&b).wr_id, 2);
}

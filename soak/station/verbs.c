#include "station.h"

static struct side side;

static uint8_t *open_verbs(void)
{
	open_side(&side);
	return side.memory;
}

static void introduce(struct card *ours)
{
	ours->verbs = side.self;
}

static void join(const struct card *theirs)
{
	connect_to(&side, theirs->verbs);
}

static void transmit(enum ibv_wr_opcode opcode, size_t local, size_t length)
{
	struct ibv_sge sge = element(&side, local, length);
	struct ibv_send_wr wr = request(&side, opcode, &sge);

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic.remote_addr += TALLY;
	else
		wr.wr.rdma.remote_addr += TARGET;
	EQUAL(post(&side, wr), 0);
}

static void start(enum step step, size_t length)
{
	if (step == SWAP) {
		EQUAL(post_receive(&side, 0, element(&side, IN, length)), 0);
		transmit(IBV_WR_SEND, OUT, length);
	} else if (step == WRITE_READ) {
		transmit(IBV_WR_RDMA_WRITE, OUT, length);
		transmit(IBV_WR_RDMA_READ, IN, length);
	} else {
		transmit(IBV_WR_ATOMIC_FETCH_AND_ADD, FETCHED, 8);
		transmit(IBV_WR_ATOMIC_FETCH_AND_ADD, FETCHED + 8, 8);
	}
}

static bool finish(void)
{
	struct ibv_wc wc;
	struct ibv_cq *cq;
	void *context;

	/* Polling after arming finds what came before the arming. */
	while (!ibv_poll_cq(side.cq, 1, &wc)) {
		EQUAL(ibv_req_notify_cq(side.cq, 0), 0);
		if (ibv_poll_cq(side.cq, 1, &wc))
			break;
		EQUAL(ibv_get_cq_event(side.channel, &cq, &context), 0);
		ibv_ack_cq_events(cq, 1);
	}
	CHECK(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_RETRY_EXC_ERR ||
	      wc.status == IBV_WC_WR_FLUSH_ERR);
	return wc.status == IBV_WC_SUCCESS;
}

static void part(void)
{
	while (readable(side.context->async_fd, 0))
		async_event(&side);
	EQUAL(ibv_destroy_qp(side.qp), 0);
	CHECK(side.qp = create_qp(&side));
	side.self.qpn = side.qp->qp_num;
}

const struct front verbs_front = {open_verbs, introduce, join, start, finish, part};

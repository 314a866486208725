#include "check.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#define PATIENCE_MS 60000
#define QUIET_MS 50

static int other_process;

struct ibv_context *open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	CHECK(list && list[0] && !strcmp(ibv_get_device_name(list[0]), "odl_tb5_0"));

	struct ibv_context *context = ibv_open_device(list[0]);

	CHECK(context);
	ibv_free_device_list(list);
	return context;
}

struct ibv_qp *create_qp(struct side *side)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = side->cq,
		.recv_cq = side->cq,
		.srq = side->srq,
		.cap = {DEPTH, DEPTH, 4, 4, 256},
		.qp_type = side->type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = side->pd,
	};

	if (side->extended) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE |
				      IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
	}
	return ibv_create_qp_ex(side->context, &attr);
}

void open_side(struct side *side)
{
	struct ibv_cq_init_attr_ex cq = {
		.cqe = 2 * DEPTH, .cq_context = side, .wc_flags = IBV_WC_STANDARD_FLAGS};
	struct ibv_srq_init_attr srq = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
	struct ibv_port_attr port;

	side->type = side->type ? side->type : IBV_QPT_RC;
	if (!side->gid_index)
		side->context = open_device();
	EQUAL(ibv_query_port(side->context, 1, &port), 0);
	CHECK(side->pd = ibv_alloc_pd(side->context));
	CHECK(cq.channel = side->channel = ibv_create_comp_channel(side->context));
	CHECK(side->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(side->context, &cq)));
	if (side->shares_receives)
		CHECK(side->srq = ibv_create_srq(side->pd, &srq));
	CHECK(side->qp = create_qp(side));
	side->memory =
		mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(side->mr = ibv_reg_mr(side->pd, side->memory, MEMORY, ALL_RIGHTS));
	side->self = (struct address){.lid = port.lid,
				      .qpn = side->qp->qp_num,
				      .rkey = side->mr->rkey,
				      .memory = (uintptr_t)side->memory};
	EQUAL(ibv_query_gid(side->context, 1, side->gid_index, &side->self.gid), 0);
}

void close_side(struct side *side)
{
	EQUAL(side->qp ? ibv_destroy_qp(side->qp) : 0, 0);
	EQUAL(side->srq ? ibv_destroy_srq(side->srq) : 0, 0);
	EQUAL(side->ah ? ibv_destroy_ah(side->ah) : 0, 0);
	EQUAL(side->mr ? ibv_dereg_mr(side->mr) : 0, 0);
	EQUAL(ibv_destroy_cq(side->cq), 0);
	EQUAL(ibv_destroy_comp_channel(side->channel), 0);
	EQUAL(ibv_dealloc_pd(side->pd), 0);
	EQUAL(ibv_close_device(side->context), 0);
	munmap(side->memory, MEMORY);
}

static int needed_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	bool rc = type == IBV_QPT_RC, ud = type == IBV_QPT_UD;

	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		return (ud ? 0 : path) |
		       (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	case IBV_QPS_RTS:
		return IBV_QP_SQ_PSN | (rc ? retries | IBV_QP_MAX_QP_RD_ATOMIC : 0);
	case IBV_QPS_SQD:
		return IBV_QP_EN_SQD_ASYNC_NOTIFY;
	default:
		return 0;
	}
}

static struct ibv_ah_attr route_to_peer(const struct side *side)
{
	if (!side->gid_index)
		return (struct ibv_ah_attr){.dlid = side->peer.lid, .port_num = 1};
	return (struct ibv_ah_attr){
		.is_global = 1,
		.grh = {.dgid = side->peer.gid, .sgid_index = side->gid_index, .hop_limit = 1},
		.port_num = 1};
}

int move_to(struct side *side, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_RIGHTS,
		.ah_attr = route_to_peer(side),
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = side->peer.qpn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = side->impatient ? 12 : 20,
		.retry_cnt = 7,
		.rnr_retry = side->impatient ? 1 : 7,
		.en_sqd_async_notify = 1,
	};

	return ibv_modify_qp(side->qp, &attr, IBV_QP_STATE | needed_attributes(side->type, state));
}

void connect_to(struct side *side, struct address peer)
{
	side->peer = peer;

	struct ibv_ah_attr route = route_to_peer(side);

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		EQUAL(move_to(side, state), 0);
	if (side->type == IBV_QPT_UD && !side->ah)
		CHECK(side->ah = ibv_create_ah(side->pd, &route));
}

void reconnect(struct side *a, struct side *b)
{
	EQUAL(move_to(a, IBV_QPS_RESET), 0);
	EQUAL(move_to(b, IBV_QPS_RESET), 0);
	connect_to(a, b->self);
	connect_to(b, a->self);
}

void open_pair(struct side *a, struct side *b)
{
	open_side(a);
	open_side(b);
	connect_to(a, b->self);
	connect_to(b, a->self);
}

enum ibv_qp_state state_of(struct side *side)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	EQUAL(ibv_query_qp(side->qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

static void exchange(void *data, size_t length)
{
	EQUAL(write(other_process, data, length), length);
	EQUAL(recv(other_process, data, length, MSG_WAITALL), length);
}

void meet(void)
{
	exchange(&(char){0}, 1);
}

void open_across(struct side *side, int socket)
{
	other_process = socket;
	open_side(side);

	struct address address = side->self;

	exchange(&address, sizeof(address));
	connect_to(side, address);
	meet();
}

pid_t open_across_processes(struct side *side)
{
	int ends[2];

	EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	pid_t child = fork();

	CHECK(child >= 0);
	close(ends[!!child]);
	if (!child && getenv("VERBSCHECK_CHILD_HOST"))
		setenv("ODL_SIM_HOST", getenv("VERBSCHECK_CHILD_HOST"), true);
	if (!child && getenv("VERBSCHECK_CHILD_DEVICES"))
		setenv("ODL_DEVICES", getenv("VERBSCHECK_CHILD_DEVICES"), true);
	open_across(side, ends[!child]);
	return child;
}

void await_child(pid_t child)
{
	int status;

	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}

struct ibv_sge element(struct side *side, size_t offset, uint32_t length)
{
	return (struct ibv_sge){(uintptr_t)side->memory + offset, length, side->mr->lkey};
}

struct ibv_send_wr request(struct side *side, enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
	struct ibv_send_wr wr = {.opcode = opcode,
				 .sg_list = sge,
				 .num_sge = !!sge,
				 .send_flags = IBV_SEND_SIGNALED};

	if (side->type == IBV_QPT_UD) {
		wr.wr.ud.ah = side->ah;
		wr.wr.ud.remote_qpn = side->peer.qpn;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = side->peer.memory;
		wr.wr.atomic.rkey = side->peer.rkey;
		wr.wr.atomic.compare_add = 1;
	} else {
		wr.wr.rdma.remote_addr = side->peer.memory;
		wr.wr.rdma.rkey = side->peer.rkey;
	}
	return wr;
}

int post(struct side *side, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(side->qp, &wr, &bad);
}

int post_receive(struct side *side, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1}, *bad;

	return side->srq ? ibv_post_srq_recv(side->srq, &wr, &bad)
			 : ibv_post_recv(side->qp, &wr, &bad);
}

long milliseconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int poll_for(struct side *side, long milliseconds, struct ibv_wc *wc)
{
	long deadline = milliseconds_now() + milliseconds;
	int taken;

	while (!(taken = ibv_poll_cq(side->cq, 1, wc)) && milliseconds_now() < deadline)
		;
	return taken;
}

struct ibv_wc completion(struct side *side)
{
	struct ibv_wc wc;

	EQUAL(poll_for(side, PATIENCE_MS, &wc), 1);
	return wc;
}

bool stays_empty(struct side *side)
{
	return !poll_for(side, QUIET_MS, &(struct ibv_wc){0});
}

bool readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

enum ibv_event_type async_event(struct side *side)
{
	struct ibv_async_event event;

	CHECK(readable(side->context->async_fd, PATIENCE_MS));
	EQUAL(ibv_get_async_event(side->context, &event), 0);
	if (event.event_type == IBV_EVENT_CQ_ERR)
		CHECK(event.element.cq == side->cq);
	else if (event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED)
		CHECK(event.element.srq == side->srq);
	else if (event.event_type == IBV_EVENT_PORT_ERR ||
		 event.event_type == IBV_EVENT_PORT_ACTIVE)
		EQUAL(event.element.port_num, 1);
	else
		CHECK(event.element.qp == side->qp);
	ibv_ack_async_event(&event);
	return event.event_type;
}

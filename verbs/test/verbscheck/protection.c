/* A wrong key, range or right gives the proper error and touches no memory. */
#include "check.h"

#include <pthread.h>

enum {
	WINDOW = 16384
};

static const struct {
	enum ibv_wr_opcode opcode;
	int right;
	uint32_t length;
} accesses[] = {
	{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, 8},
	{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, WINDOW},
	{IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, WINDOW},
	{IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC, 8},
};

/* Posts a request that must fail, and one behind it that must be flushed. */
static void must_fail(struct side *a, struct side *b, struct ibv_send_wr wr,
		      enum ibv_wc_status status)
{
	struct ibv_sge sge = element(a, 0, 8);
	struct ibv_send_wr behind = request(a, IBV_WR_RDMA_WRITE, &sge);

	behind.wr.rdma.remote_addr = b->self.memory;
	behind.wr.rdma.rkey = b->self.rkey;
	fill(a->memory, 4 * WINDOW, 1);
	fill(b->memory, 4 * WINDOW, 2);
	wr.send_flags = 0;
	wr.next = &behind;
	EQUAL(post(a, wr), 0);
	COMPLETES(a, status);
	COMPLETES(a, IBV_WC_WR_FLUSH_ERR);
	EQUAL(state_of(a), IBV_QPS_ERR);
	CHECK(is_filled(a->memory, 4 * WINDOW, 1) && is_filled(b->memory, 4 * WINDOW, 2));
}

static void remote_refusal(struct side *a, struct side *b, size_t access, uint32_t key,
			   uint64_t address)
{
	struct ibv_sge sge = element(a, 0, accesses[access].length);

	a->peer.rkey = key;
	a->peer.memory = address;
	must_fail(a, b, request(a, accesses[access].opcode, &sge), IBV_WC_REM_ACCESS_ERR);
	EQUAL(async_event(b), IBV_EVENT_QP_ACCESS_ERR);
	EQUAL(state_of(b), IBV_QPS_ERR);
	reconnect(a, b);
}

CASE(remote_access_is_checked)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);

	uint8_t *window = b.memory + WINDOW;
	uint64_t start = (uintptr_t)window;
	struct ibv_mr *good = ibv_reg_mr(b.pd, window, WINDOW, ALL_RIGHTS);
	struct ibv_mr *foreign = ibv_reg_mr(ibv_alloc_pd(b.context), window, WINDOW, ALL_RIGHTS);

	for (size_t i = 0; i < COUNT(accesses); i++) {
		struct ibv_mr *weak =
			ibv_reg_mr(b.pd, window, WINDOW, ALL_RIGHTS & ~accesses[i].right);
		struct ibv_qp_attr closed = {.qp_access_flags = REMOTE_RIGHTS & ~accesses[i].right};
		uint32_t stale = weak->rkey;

		remote_refusal(&a, &b, i, good->rkey ^ 0x100, start);
		remote_refusal(&a, &b, i, foreign->rkey, start);
		remote_refusal(&a, &b, i, good->rkey, start - 8);
		remote_refusal(&a, &b, i, good->rkey, start + WINDOW - accesses[i].length + 8);
		remote_refusal(&a, &b, i, good->rkey, -8);
		remote_refusal(&a, &b, i, weak->rkey, start);
		EQUAL(ibv_rereg_mr(weak, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_RIGHTS), 0);
		EQUAL(ibv_dereg_mr(weak), 0);
		remote_refusal(&a, &b, i, stale, start);
		EQUAL(ibv_modify_qp(b.qp, &closed, IBV_QP_ACCESS_FLAGS), 0);
		remote_refusal(&a, &b, i, good->rkey, start);
	}

	struct ibv_sge sge = element(&a, 0, 8);

	a.peer.memory += 4;
	must_fail(&a, &b, request(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, &sge), IBV_WC_REM_INV_REQ_ERR);
	EQUAL(async_event(&b), IBV_EVENT_QP_REQ_ERR);
}

CASE(local_access_is_checked)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);

	struct ibv_mr *read_only = ibv_reg_mr(a.pd, a.memory, WINDOW, 0);
	struct ibv_mr *foreign = ibv_reg_mr(ibv_alloc_pd(a.context), a.memory, WINDOW, ALL_RIGHTS);
	struct {
		enum ibv_wr_opcode opcode;
		struct ibv_sge sge;
	} wrong[] = {
		{IBV_WR_SEND, {a.self.memory, 8, a.mr->lkey ^ 0x100}},
		{IBV_WR_RDMA_WRITE, {a.self.memory, 8, foreign->lkey}},
		{IBV_WR_RDMA_WRITE, {a.self.memory + 1, WINDOW, read_only->lkey}},
		{IBV_WR_RDMA_READ, {a.self.memory, 8, read_only->lkey}},
		{IBV_WR_ATOMIC_FETCH_AND_ADD, {a.self.memory, 8, read_only->lkey}},
	};

	for (size_t i = 0; i < COUNT(wrong); i++) {
		must_fail(&a, &b, request(&a, wrong[i].opcode, &wrong[i].sge), IBV_WC_LOC_PROT_ERR);
		reconnect(&a, &b);
	}

	/* A request that was posted before the bad one still succeeds. */
	EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, NULL)), 0);
	EQUAL(post(&a, request(&a, IBV_WR_SEND, &wrong[0].sge)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	COMPLETES(&a, IBV_WC_LOC_PROT_ERR);
	reconnect(&a, &b);

	struct ibv_sge sge = element(&b, 0, 8);

	EQUAL(post_receive(&a, 0, wrong[3].sge), 0);
	EQUAL(post(&b, request(&b, IBV_WR_SEND, &sge)), 0);
	COMPLETES(&a, IBV_WC_LOC_PROT_ERR);
	COMPLETES(&b, IBV_WC_REM_OP_ERR);
	CHECK(is_filled(a.memory, WINDOW, 1));
}

CASE(long_message_stays_within_its_receive)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);
	fill(a.memory, MEMORY, 0);
	for (uint32_t size = 16; size < MEMORY; size *= 32) {
		struct ibv_sge sge = element(&a, 0, size + 1);

		EQUAL(post_receive(&b, 0, element(&b, 0, size)), 0);
		EQUAL(post(&a, request(&a, IBV_WR_SEND, &sge)), 0);
		COMPLETES(&b, IBV_WC_LOC_LEN_ERR);
		COMPLETES(&a, IBV_WC_REM_INV_REQ_ERR);
		CHECK(is_zero(b.memory + size, MEMORY - size));
		reconnect(&a, &b);
	}
}

CASE(uc_drops_a_refused_write)
{
	struct side a = {.type = IBV_QPT_UC}, b = a;

	open_pair(&a, &b);

	struct ibv_sge sge = element(&a, 0, WINDOW);

	fill(a.memory, WINDOW, 0);
	a.peer.rkey ^= 0x100;
	EQUAL(post_receive(&b, 0, element(&b, 0, 0)), 0);
	EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, &sge)), 0);
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	COMPLETES(&b, IBV_WC_SUCCESS);
	CHECK(is_zero(b.memory, WINDOW));
}

CASE(registration_is_checked)
{
	struct side a = {0};

	open_side(&a);
	REFUSED(ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	REFUSED(ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	REFUSED(ibv_reg_mr(a.pd, a.memory, -1, 0), EINVAL);
	REFUSED(ibv_reg_mr(a.pd, NULL, 8, 0), EFAULT);
	CHECK(ibv_reg_mr(a.pd, a.memory + 1, 8, ALL_RIGHTS | IBV_ACCESS_RELAXED_ORDERING));
	EQUAL(ibv_dealloc_pd(a.pd), EBUSY);
	EQUAL(ibv_destroy_cq(a.cq), EBUSY);
	EQUAL(ibv_destroy_comp_channel(a.channel), EBUSY);
	EQUAL(ibv_close_device(a.context), 0);
}

struct traffic {
	struct side *from;
	enum ibv_wr_opcode opcode;
	int completed;
	enum ibv_wc_status ended;
};

static void *run_until_error(void *argument)
{
	struct traffic *traffic = argument;
	struct ibv_sge sge = element(traffic->from, 0, MEMORY / 8);

	do {
		while (!post(traffic->from, request(traffic->from, traffic->opcode, &sge)))
			;
		traffic->ended = completion(traffic->from).status;
		__atomic_fetch_add(&traffic->completed, 1, __ATOMIC_RELAXED);
	} while (traffic->ended == IBV_WC_SUCCESS);
	return NULL;
}

/* After `withdraw` has returned, the target's memory is cleared, and must stay so. */
static enum ibv_wc_status withdraw_under_traffic(enum ibv_wr_opcode opcode,
						 void (*withdraw)(struct side *))
{
	struct side a = {.impatient = true}, b = {0};
	struct traffic traffic = {.from = &a, .opcode = opcode};
	pthread_t thread;

	open_pair(&a, &b);
	memset(a.memory, 1, MEMORY);
	memset(b.memory, 1, MEMORY);
	EQUAL(pthread_create(&thread, NULL, run_until_error, &traffic), 0);
	while (__atomic_load_n(&traffic.completed, __ATOMIC_RELAXED) < 2)
		usleep(100);
	withdraw(&b);
	memset(b.memory, 0, MEMORY);
	EQUAL(pthread_join(thread, NULL), 0);
	CHECK(is_zero(b.memory, MEMORY));
	CHECK(!memchr(a.memory, 0, MEMORY));
	close_side(&a);
	close_side(&b);
	return traffic.ended;
}

static void deregister(struct side *side)
{
	EQUAL(ibv_dereg_mr(side->mr), 0);
	side->mr = NULL;
}

static void destroy_qp(struct side *side)
{
	EQUAL(ibv_destroy_qp(side->qp), 0);
	side->qp = NULL;
}

CASE(target_deregisters_under_traffic)
{
	for (int round = 0; round < 4; round++) {
		EQUAL(withdraw_under_traffic(IBV_WR_RDMA_WRITE, deregister), IBV_WC_REM_ACCESS_ERR);
		EQUAL(withdraw_under_traffic(IBV_WR_RDMA_READ, deregister), IBV_WC_REM_ACCESS_ERR);
	}
}

CASE(target_destroys_qp_under_traffic)
{
	for (int round = 0; round < 2; round++) {
		EQUAL(withdraw_under_traffic(IBV_WR_RDMA_WRITE, destroy_qp), IBV_WC_RETRY_EXC_ERR);

		/* A read that is cut off halfway is refused; one that comes later finds nobody. */
		enum ibv_wc_status read = withdraw_under_traffic(IBV_WR_RDMA_READ, destroy_qp);

		CHECK(read == IBV_WC_RETRY_EXC_ERR || read == IBV_WC_REM_ACCESS_ERR);
	}
}

/* The requester withdraws with a full queue. Its memory must then be neither written nor read. */
static void withdraw_own(enum ibv_wr_opcode opcode, void (*withdraw)(struct side *))
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);

	struct ibv_sge sge = element(&a, 0, MEMORY);

	memset(a.memory, 1, MEMORY);
	memset(b.memory, 1, MEMORY);
	for (int i = 0; i < DEPTH; i++)
		EQUAL(post(&a, request(&a, opcode, &sge)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	withdraw(&a);
	memset(a.memory, 0, MEMORY);
	for (int left = DEPTH - 1; a.qp && left; left--) {
		enum ibv_wc_status status = completion(&a).status;

		CHECK(!status || status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_WR_FLUSH_ERR);
	}
	CHECK(stays_empty(&a));
	CHECK(is_zero(a.memory, MEMORY) && !memchr(b.memory, 0, MEMORY));
	close_side(&a);
	close_side(&b);
}

CASE(requester_withdraws_under_traffic)
{
	withdraw_own(IBV_WR_RDMA_WRITE, deregister);
	withdraw_own(IBV_WR_RDMA_READ, deregister);
	withdraw_own(IBV_WR_RDMA_WRITE, destroy_qp);
	withdraw_own(IBV_WR_RDMA_READ, destroy_qp);
}

CASE(closing_the_device_ends_access)
{
	struct side a = {.impatient = true}, b = {0};

	open_pair(&a, &b);

	struct ibv_sge sge = element(&a, 0, 8);

	fill(a.memory, 8, 0);
	EQUAL(ibv_close_device(b.context), 0);
	EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, &sge)), 0);
	COMPLETES(&a, IBV_WC_RETRY_EXC_ERR);
	CHECK(is_zero(b.memory, 8));
}

/* Every operation moves the right bytes and reports them rightly. */
#include "check.h"

#include <fcntl.h>
#include <sched.h>

static const uint32_t sizes[] = {0, 1, 64, 257, 4000, 4096, 4097, 65537, MEMORY - 1};

static void move(struct side *a, struct side *b, enum ibv_wr_opcode opcode, uint32_t size)
{
	bool sends = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	bool immediate = opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool reads = opcode == IBV_WR_RDMA_READ;
	uint8_t *from = reads ? b->memory : a->memory, *to = reads ? a->memory : b->memory;
	struct ibv_sge sge = element(a, 0, size);
	struct ibv_send_wr wr = request(a, opcode, &sge);

	fill(from, size, size);
	memset(to, 0, size + 1);
	wr.wr_id = 7;
	wr.imm_data = size;
	if (sends || immediate)
		EQUAL(post_receive(b, 8, element(b, 0, sends ? MEMORY : 0)), 0);
	EQUAL(post(a, wr), 0);

	struct ibv_wc wc = completion(a);

	EQUAL(wc.status, IBV_WC_SUCCESS);
	EQUAL(wc.wr_id, 7);
	EQUAL(wc.qp_num, a->self.qpn);
	EQUAL(wc.opcode, sends ? IBV_WC_SEND : reads ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE);
	if (sends || immediate) {
		wc = completion(b);
		EQUAL(wc.status, IBV_WC_SUCCESS);
		EQUAL(wc.wr_id, 8);
		EQUAL(wc.opcode, sends ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
		EQUAL(wc.byte_len, size);
		EQUAL(wc.wc_flags, immediate ? IBV_WC_WITH_IMM : 0);
		EQUAL(wc.imm_data, immediate ? size : 0);
	}
	CHECK(is_filled(to, size, size));
	EQUAL(to[size], 0);
}

static void move_every_size(struct side a, enum ibv_wr_opcode last)
{
	struct side b = a;

	open_pair(&a, &b);
	for (enum ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE; opcode <= last; opcode++)
		for (size_t i = 0; i < COUNT(sizes); i++)
			move(&a, &b, opcode, sizes[i]);
	EQUAL(post(&a, request(&a, IBV_WR_LOCAL_INV, NULL)), EINVAL);
	if (a.type == IBV_QPT_UC)
		EQUAL(post(&a, request(&a, IBV_WR_RDMA_READ, NULL)), EINVAL);
	close_side(&a);
	close_side(&b);
}

CASE(rc_operations)
{
	move_every_size((struct side){.type = IBV_QPT_RC}, IBV_WR_RDMA_READ);
}

CASE(uc_operations)
{
	move_every_size((struct side){.type = IBV_QPT_UC}, IBV_WR_SEND_WITH_IMM);
}

CASE(srq_operations)
{
	move_every_size((struct side){.shares_receives = true}, IBV_WR_SEND_WITH_IMM);
}

static void datagrams(struct side a)
{
	struct side b = a;

	open_pair(&a, &b);
	for (size_t i = 0; sizes[i] <= 4096; i++) {
		struct ibv_sge sge = element(&a, 0, sizes[i]);

		fill(a.memory, sizes[i], i);
		EQUAL(post_receive(&b, i, element(&b, 0, GRH + sizes[i])), 0);
		EQUAL(post(&a, request(&a, IBV_WR_SEND, &sge)), 0);
		COMPLETES(&a, IBV_WC_SUCCESS);

		struct ibv_wc wc = completion(&b);

		EQUAL(wc.status, IBV_WC_SUCCESS);
		EQUAL(wc.byte_len, GRH + sizes[i]);
		EQUAL(wc.wc_flags, 0);
		EQUAL(wc.slid, a.self.lid);
		EQUAL(wc.src_qp, a.self.qpn);
		CHECK(is_filled(b.memory + GRH, sizes[i], i));
	}

	struct ibv_sge too_long = element(&a, 0, 4097);

	EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, NULL)), EINVAL);
	EQUAL(post(&a, request(&a, IBV_WR_SEND, &too_long)), 0);
	COMPLETES(&a, IBV_WC_LOC_LEN_ERR);
}

CASE(ud_operations)
{
	datagrams((struct side){.type = IBV_QPT_UD});
}

CASE(ud_operations_with_srq)
{
	datagrams((struct side){.type = IBV_QPT_UD, .shares_receives = true});
}

CASE(ud_answers_by_route_header)
{
	struct side a = {.type = IBV_QPT_UD}, b = a;
	struct ibv_ah_attr route = {.is_global = 1, .port_num = 1, .sl = 3, .grh.flow_label = 99};

	open_pair(&a, &b);
	EQUAL(ibv_query_gid(b.context, 1, 0, &route.grh.dgid), 0);
	CHECK(a.ah = ibv_create_ah(a.pd, &route));
	EQUAL(post_receive(&a, 0, element(&a, 0, GRH)), 0);
	EQUAL(post_receive(&b, 0, element(&b, 0, GRH)), 0);
	EQUAL(post(&a, request(&a, IBV_WR_SEND_WITH_IMM, NULL)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);

	struct ibv_wc wc = completion(&b);
	struct ibv_grh *header = (struct ibv_grh *)b.memory;

	EQUAL(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
	EQUAL(wc.sl, 3);
	EQUAL(be32toh(header->version_tclass_flow), 6 << 28 | 99);
	EQUAL(memcmp(&header->sgid, &route.grh.dgid, sizeof(header->sgid)), 0);
	CHECK(b.ah = ibv_create_ah_from_wc(b.pd, &wc, header, 1));
	EQUAL(post(&b, request(&b, IBV_WR_SEND, NULL)), 0);
	EQUAL(completion(&a).src_qp, b.self.qpn);
}

CASE(ud_drops_what_is_misaddressed)
{
	struct side a = {.type = IBV_QPT_UD}, b = a;

	open_pair(&a, &b);

	struct ibv_send_wr wrong_key = request(&a, IBV_WR_SEND, NULL), no_port = wrong_key,
			   no_process = wrong_key;

	wrong_key.wr.ud.remote_qkey++;
	no_port.wr.ud.remote_qpn = 5;
	no_process.wr.ud.remote_qpn = 9 << 12 | 5;
	EQUAL(post_receive(&b, 0, element(&b, 0, GRH)), 0);
	EQUAL(post(&a, wrong_key) | post(&a, no_port) | post(&a, no_process), 0);
	for (int i = 0; i < 3; i++)
		COMPLETES(&a, IBV_WC_SUCCESS);
	CHECK(stays_empty(&b));
	EQUAL(post(&a, request(&a, IBV_WR_SEND, NULL)), 0);
	COMPLETES(&b, IBV_WC_SUCCESS);
}

CASE(scatter_gather_and_inline)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);

	struct ibv_sge from[] = {element(&a, 20000, 5), element(&a, 0, 0), element(&a, 0, 9000)};
	struct ibv_sge to[] = {element(&b, 20000, 4500), element(&b, 0, 9000)};
	struct ibv_recv_wr receive = {.sg_list = to, .num_sge = 2}, *bad;
	struct ibv_send_wr wr = request(&a, IBV_WR_SEND, from);

	fill(a.memory + 20000, 5, 0);
	fill(a.memory, 9000, 5);
	wr.num_sge = 3;
	EQUAL(ibv_post_recv(b.qp, &receive, &bad) | post(&a, wr), 0);
	EQUAL(completion(&b).byte_len, 9005);
	CHECK(is_filled(b.memory + 20000, 4500, 0) && is_filled(b.memory, 4505, 4500));

	uint8_t unregistered[257];

	fill(unregistered, 256, 9);
	from[0] = (struct ibv_sge){.addr = (uintptr_t)unregistered, .length = 257};
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_INLINE;
	EQUAL(post(&a, wr), EINVAL);
	from[0].length = 256;
	EQUAL(post(&a, wr), 0);
	explicit_bzero(unregistered, 256);
	EQUAL(post_receive(&b, 0, element(&b, 0, 256)), 0);
	EQUAL(completion(&b).byte_len, 256);
	CHECK(is_filled(b.memory, 256, 9));
}

static uint64_t atomic(struct side *side, enum ibv_wr_opcode opcode, uint64_t first, uint64_t swap)
{
	struct ibv_sge sge = element(side, 8, 8);
	struct ibv_send_wr wr = request(side, opcode, &sge);

	wr.wr.atomic.compare_add = first;
	wr.wr.atomic.swap = swap;
	EQUAL(post(side, wr), 0);

	struct ibv_wc wc = completion(side);

	EQUAL(wc.status, IBV_WC_SUCCESS);
	EQUAL(wc.opcode, opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD);
	return *(uint64_t *)(side->memory + 8);
}

CASE(atomics)
{
	struct side a = {0}, b = {0};

	open_pair(&a, &b);
	EQUAL(atomic(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1ull << 40, 0), 0);
	EQUAL(atomic(&a, IBV_WR_ATOMIC_CMP_AND_SWP, 1, 5), 1ull << 40);
	EQUAL(atomic(&a, IBV_WR_ATOMIC_CMP_AND_SWP, 1ull << 40, 5), 1ull << 40);
	EQUAL(atomic(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, -1, 0), 5);
	EQUAL(*(uint64_t *)b.memory, 4);
}

CASE(fence_waits_for_a_read)
{
	enum {
		SIZE = MEMORY / 2
	};
	struct side a = {0}, b = {0};

	open_pair(&a, &b);

	struct ibv_sge sge = element(&a, 0, SIZE);
	struct ibv_send_wr read = request(&a, IBV_WR_RDMA_READ, &sge);
	struct ibv_send_wr write = request(&a, IBV_WR_RDMA_WRITE, &sge);

	fill(b.memory, SIZE, 1);
	read.send_flags = 0;
	read.next = &write;
	write.send_flags |= IBV_SEND_FENCE;
	write.wr.rdma.remote_addr += SIZE;
	EQUAL(post(&a, read), 0);
	EQUAL(completion(&a).opcode, IBV_WC_RDMA_WRITE);
	CHECK(is_filled(b.memory + SIZE, SIZE, 1));
}

/* The target only watches its memory. When it sees a round's flag, the round's data must be there.
 */
CASE(writes_land_in_order_unattended)
{
	enum {
		ROUNDS = 16,
		SIZE = 200000
	};
	struct side side = {0};
	pid_t child = open_across_processes(&side);

	for (uint64_t round = 1; round <= ROUNDS; round++) {
		uint8_t *block = side.memory + round * SIZE;

		if (!child) {
			while (__atomic_load_n((uint64_t *)side.memory, __ATOMIC_ACQUIRE) < round)
				sched_yield();
			CHECK(is_filled(block, SIZE, round));
			continue;
		}

		struct ibv_sge data = element(&side, round * SIZE, SIZE);
		struct ibv_sge flag = {.addr = (uintptr_t)&round, .length = 8};
		struct ibv_send_wr first = request(&side, IBV_WR_RDMA_WRITE, &data);
		struct ibv_send_wr second = request(&side, IBV_WR_RDMA_WRITE, &flag);

		fill(block, SIZE, round);
		first.wr.rdma.remote_addr += round * SIZE;
		first.send_flags = 0;
		second.send_flags = IBV_SEND_INLINE | (round == ROUNDS ? IBV_SEND_SIGNALED : 0);
		EQUAL(post(&side, first) | post(&side, second), 0);
	}
	if (child) {
		COMPLETES(&side, IBV_WC_SUCCESS);
		EQUAL(atomic(&side, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0), ROUNDS);
	}
	meet();
	if (child)
		await_child(child);
}

CASE(extended_interfaces)
{
	struct side a = {.extended = true}, b = {0};
	char text[] = "inline";

	open_pair(&a, &b);

	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)b.cq;

	CHECK(qp && !ibv_qp_to_qp_ex(b.qp));
	fill(a.memory, 5000, 3);
	EQUAL(post_receive(&b, 4, element(&b, 8000, 64)), 0);

	/* A batch that is aborted, or has one bad request, posts nothing. */
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_start(qp);
	ibv_wr_send_imm(qp, 1);
	ibv_wr_abort(qp);
	ibv_wr_start(qp);
	for (int i = 0; i <= DEPTH; i++)
		ibv_wr_send_imm(qp, 1);
	EQUAL(ibv_wr_complete(qp), ENOMEM);
	CHECK(stays_empty(&b));

	ibv_wr_start(qp);
	qp->wr_flags = 0;
	ibv_wr_rdma_write(qp, a.peer.rkey, a.peer.memory);
	ibv_wr_set_sge(qp, a.mr->lkey, a.self.memory, 5000);
	ibv_wr_send_imm(qp, 77);
	ibv_wr_set_inline_data(qp, text, sizeof(text));
	explicit_bzero(text, sizeof(text));
	ibv_wr_atomic_cmp_swp(qp, a.peer.rkey, a.peer.memory + 6000, 0, 42);
	ibv_wr_set_sge(qp, a.mr->lkey, a.self.memory + 6000, 8);
	qp->wr_id = 9;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_read(qp, a.peer.rkey, a.peer.memory + 6000);
	ibv_wr_set_sge(qp, a.mr->lkey, a.self.memory + 7000, 8);
	EQUAL(ibv_wr_complete(qp), 0);
	EQUAL(completion(&a).wr_id, 9);
	EQUAL(*(uint64_t *)(a.memory + 7000), 42);

	EQUAL(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}), 0);
	EQUAL(cq->wr_id, 4);
	EQUAL(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	EQUAL(ibv_wc_read_imm_data(cq), 77);
	EQUAL(ibv_wc_read_byte_len(cq), sizeof(text));
	EQUAL(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	CHECK(is_filled(b.memory, 5000, 3) && !strcmp((char *)b.memory + 8000, "inline"));
}

CASE(dmabuf_region)
{
	enum {
		IOVA = 0x10000,
		OFFSET = 100,
		SIZE = 9000
	};
	int fd = memfd_create("buffer", MFD_ALLOW_SEALING);
	struct side a = {0}, b = {0};
	uint8_t landed[SIZE];

	open_pair(&a, &b);
	REFUSED(ibv_reg_dmabuf_mr(b.pd, 0, 0, 0, -1, 0), EOPNOTSUPP);
	EQUAL(ftruncate(fd, 16384) | fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);

	struct ibv_mr *mr = ibv_reg_dmabuf_mr(b.pd, OFFSET, SIZE, IOVA, fd, ALL_RIGHTS);
	struct ibv_sge sge = element(&a, 0, SIZE);

	CHECK(mr);
	a.peer.memory = IOVA;
	a.peer.rkey = mr->rkey;
	fill(a.memory, SIZE, 2);
	EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, &sge)), 0);
	COMPLETES(&a, IBV_WC_SUCCESS);
	EQUAL(pread(fd, landed, SIZE, OFFSET), SIZE);
	CHECK(is_filled(landed, SIZE, 2));

	sge = (struct ibv_sge){IOVA, SIZE, mr->lkey};
	b.peer.memory += SIZE;
	EQUAL(post(&b, request(&b, IBV_WR_RDMA_WRITE, &sge)), 0);
	COMPLETES(&b, IBV_WC_SUCCESS);
	CHECK(is_filled(a.memory + SIZE, SIZE, 2));
	EQUAL(ibv_dereg_mr(mr), 0);
}

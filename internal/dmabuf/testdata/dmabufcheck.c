/*
 * dmabufcheck [SETTING SETTING]: two processes move dma-buf memory with verbs, by SEND, WRITE and
 * READ. Each SETTING is a NAME=VALUE for one of them.
 */
#define _GNU_SOURCE
#include "queue_pair.h"

#define PART (300 * 1000 + 1)
#define OFFSET 4096
#define IOVA 0x7000000000
#define SIZE (2 << 20)

enum part {
	SOURCE,
	SENT,
	WRITTEN,
	READ,
	PARTS
};

static uint64_t iova(enum part part)
{
	return IOVA + part * PART;
}

static void post(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t lkey, enum part local,
		 uint32_t rkey, enum part remote)
{
	struct ibv_sge sge = {iova(local), PART, lkey};
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = opcode, .wr.rdma = {iova(remote), rkey}};

	OK(ibv_post_send(qp, &wr, &bad));
}

static void refuses(struct ibv_pd *pd, int fd, size_t length, int why)
{
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, length, 0, fd, 0));
	EXPECT(errno, why);
}

int main(int argc, char **argv)
{
	struct side side = split(argc == 3 ? argv + 1 : NULL);
	struct exported memory = export_memory(SIZE);
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices && devices[0]);

	struct ibv_context *context = ibv_open_device(devices[0]);

	CHECK(context);

	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 8, NULL, NULL, 0);
	struct ibv_qp_init_attr shape = {.send_cq = cq,
					 .recv_cq = cq,
					 .cap = {4, 4, 1, 1, 0},
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1};
	struct ibv_qp *qp = ibv_create_qp(pd, &shape);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, OFFSET, PARTS * PART, IOVA, memory.fd, RIGHTS);
	struct ibv_port_attr port;

	CHECK(qp && mr);
	refuses(pd, -1, 0, EOPNOTSUPP);
	refuses(pd, side.socket, 1, EINVAL);
	refuses(pd, memory.fd, SIZE + 1, EINVAL);
	close(memory.fd);
	OK(ibv_query_port(context, 1, &port));

	struct address peer, self = {port.lid, qp->qp_num, mr->rkey};
	struct ibv_sge sge = {iova(SENT), PART, mr->lkey};
	struct ibv_recv_wr *bad, receive = {.sg_list = &sge, .num_sge = 1};

	fill(memory.bytes + OFFSET, PART, side.rank);
	trade(&side, &self, &peer, sizeof(self));
	connect_to(qp, peer);
	OK(ibv_post_recv(qp, &receive, &bad));
	barrier(&side);
	post(qp, IBV_WR_SEND, mr->lkey, SOURCE, 0, 0);
	post(qp, IBV_WR_RDMA_WRITE, mr->lkey, SOURCE, peer.rkey, WRITTEN);
	post(qp, IBV_WR_RDMA_READ, mr->lkey, READ, peer.rkey, SOURCE);
	for (int left = 4; left;) {
		struct ibv_wc wc = {0};
		int n = ibv_poll_cq(cq, 1, &wc);

		CHECK(n >= 0);
		EXPECT(wc.status, IBV_WC_SUCCESS);
		left -= n;
	}
	barrier(&side);
	for (enum part part = SENT; part < PARTS; part++)
		CHECK(holds(memory.bytes + OFFSET + part * PART, PART, !side.rank));
	CHECK(!memory.bytes[OFFSET - 1] && !memory.bytes[OFFSET + PARTS * PART]);
	OK(ibv_destroy_qp(qp));
	OK(ibv_dereg_mr(mr));
	reap(&side, 0);
	printf("rank %d: %d bytes verified\n", side.rank, 3 * PART);
	return 0;
}

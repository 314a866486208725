/*
 * gpucheck CHECK SETTING SETTING: two processes use verbs on memory that the processor cannot map.
 * Each SETTING is a NAME=VALUE for one of them. Rank 0 posts the sends, writes and reads.
 */
#define _GNU_SOURCE
#include "gpu.h"
#include "queue_pair.h"

#define LONGEST (1 << 20)
#define SIZE (LONGEST + 2 * PAGE)
#define IOVA 0x7000000000

enum place {
	HOST,
	GPU,
	PLACES
};

struct end {
	enum place place;
	size_t offset;
};

/* A move is named by where its bytes go, whichever rank that is. */
struct move {
	enum ibv_wr_opcode opcode;
	struct end from, to;
	size_t length;
};

static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE,
					     IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ};
static const enum place ways[][2] = {{GPU, GPU}, {HOST, GPU}, {GPU, HOST}};

static struct side side;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static struct memory memories[PLACES];
static struct ibv_mr *regions[PLACES];
static uint32_t rkeys[PLACES];
static size_t verified, moves;

static void reconnect(void)
{
	struct ibv_qp_init_attr shape = {.send_cq = cq,
					 .recv_cq = cq,
					 .cap = {4, 4, 2, 1, 0},
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1};
	struct ibv_port_attr port;
	struct ibv_wc stale;

	if (qp)
		OK(ibv_destroy_qp(qp));
	while (ibv_poll_cq(cq, 1, &stale) > 0)
		;
	qp = ibv_create_qp(pd, &shape);
	CHECK(qp);
	OK(ibv_query_port(pd->context, 1, &port));

	struct address peer, self = {port.lid, qp->qp_num, 0};

	trade(&side, &self, &peer, sizeof(self));
	connect_to(qp, peer);
}

/* The GPU's region starts one page into its buffer. */
static size_t offset_in_memory(struct end end)
{
	return end.offset + (end.place == GPU ? PAGE : 0);
}

static void register_memory(void)
{
	memories[HOST] = host_memory(SIZE);
	memories[GPU] = gpu_memory(PAGE + SIZE, 0);

	int fd = dup(memories[GPU].fd);

	regions[HOST] = ibv_reg_mr_iova(pd, memories[HOST].host, SIZE, IOVA, RIGHTS);
	regions[GPU] =
		ibv_reg_dmabuf_mr(pd, PAGE, SIZE, IOVA, fd, RIGHTS | IBV_ACCESS_REMOTE_ATOMIC);
	CHECK(regions[HOST] && regions[GPU]);
	close(fd);

	uint32_t ours[PLACES] = {regions[HOST]->rkey, regions[GPU]->rkey};

	trade(&side, ours, rkeys, sizeof(ours));
}

static struct ibv_wc completion(void)
{
	struct ibv_wc wc;
	int n;

	while (!(n = ibv_poll_cq(cq, 1, &wc)))
		usleep(200);
	EXPECT(n, 1);
	return wc;
}

static struct ibv_sge element(struct end end, size_t length)
{
	return (struct ibv_sge){IOVA + end.offset, length, regions[end.place]->lkey};
}

static bool uses_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* Expects these statuses of rank 0's request, and of rank 1's receive for a send. */
static void try_move(struct move m, enum ibv_wc_status requested, enum ibv_wc_status received)
{
	bool reads = m.opcode == IBV_WR_RDMA_READ, is_source = side.rank == reads;
	struct end ours = is_source ? m.from : m.to, theirs = is_source ? m.to : m.from;
	struct ibv_sge sge = element(ours, m.length);
	struct ibv_recv_wr *bad_receive, receive = {.sg_list = &sge, .num_sge = 1};
	struct ibv_send_wr *bad, wr = {.sg_list = &sge,
				       .num_sge = 1,
				       .opcode = m.opcode,
				       .wr.rdma = {IOVA + theirs.offset, rkeys[theirs.place]}};

	if (getenv("TEST_VERBOSE") && side.rank == 0)
		fprintf(stderr, "opcode %d: %zu bytes from %d+%zu to %d+%zu\n", m.opcode, m.length,
			m.from.place, m.from.offset, m.to.place, m.to.offset);
	moves++;
	if (is_source)
		put_pattern(memories[ours.place], offset_in_memory(ours), m.length, moves);
	else
		put_end_mark(memories[ours.place], offset_in_memory(ours), m.length);
	if (side.rank == 1 && uses_receive(m.opcode))
		OK(ibv_post_recv(qp, &receive, &bad_receive));
	barrier(&side);
	if (side.rank == 0) {
		OK(ibv_post_send(qp, &wr, &bad));
		EXPECT(completion().status, requested);
	} else if (uses_receive(m.opcode) && requested != IBV_WC_LOC_PROT_ERR) {
		struct ibv_wc wc = completion();

		EXPECT(wc.status, received);
		CHECK(received || wc.byte_len == m.length);
	}
	barrier(&side);
	if (requested != IBV_WC_SUCCESS) {
		reconnect();
	} else if (!is_source) {
		CHECK(has_pattern_and_mark(memories[ours.place], offset_in_memory(ours), m.length,
					   moves));
		verified += m.length;
	}
}

static void move_every_way(size_t length)
{
	for (size_t i = 0; i < COUNT(opcodes); i++)
		for (size_t way = 0; way < COUNT(ways); way++)
			try_move((struct move){opcodes[i],
					       {ways[way][0], 0},
					       {ways[way][1], PAGE},
					       length},
				 0, 0);
}

/* Each verb fails when the destination is the GPU's, at this offset. */
static void fail_to_land(size_t offset)
{
	struct move m = {IBV_WR_SEND, {HOST, 0}, {GPU, offset}, 3 * PAGE};

	try_move(m, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
	m.opcode = IBV_WR_RDMA_WRITE;
	try_move(m, IBV_WC_REM_ACCESS_ERR, 0);
	m.opcode = IBV_WR_RDMA_READ;
	try_move(m, IBV_WC_LOC_PROT_ERR, 0);
}

static void fail_request(struct ibv_send_wr wr, enum ibv_wc_status status)
{
	struct ibv_send_wr *bad;

	barrier(&side);
	if (side.rank == 0) {
		OK(ibv_post_send(qp, &wr, &bad));
		EXPECT(completion().status, status);
	}
	barrier(&side);
	reconnect();
}

static void check_edges(void)
{
	static const size_t lengths[] = {0, 1, PAGE, 5000, 70001};
	struct ibv_sge list[] = {element((struct end){HOST, 0}, 8),
				 element((struct end){GPU, 0}, 8)};
	struct memory read_only = gpu_memory(PAGE, FAKEGPU_READ_ONLY);

	for (size_t i = 0; i < COUNT(lengths); i++)
		move_every_way(lengths[i]);
	for (size_t i = 0; i < COUNT(opcodes); i++) {
		try_move((struct move){opcodes[i], {GPU, 77}, {HOST, 5}, 300001}, 0, 0);
		try_move((struct move){opcodes[i], {HOST, 77}, {GPU, 0}, 300001}, 0, 0);
	}
	fail_to_land(100);
	/* The controller cannot gather a frame from two pages that lie apart. */
	try_move((struct move){IBV_WR_RDMA_WRITE, {GPU, 77}, {GPU, 0}, 3 * PAGE},
		 IBV_WC_REM_ACCESS_ERR, 0);
	fail_request((struct ibv_send_wr){.sg_list = list,
					  .num_sge = 2,
					  .opcode = IBV_WR_RDMA_WRITE,
					  .wr.rdma = {IOVA, rkeys[HOST]}},
		     IBV_WC_LOC_PROT_ERR);
	fail_request((struct ibv_send_wr){.sg_list = list,
					  .num_sge = 1,
					  .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
					  .wr.atomic = {IOVA, 1, 0, rkeys[GPU]}},
		     IBV_WC_REM_ACCESS_ERR);
	move_every_way(2 * PAGE);

	CHECK(!ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, read_only.fd, RIGHTS));
	EXPECT(errno, EACCES);
}

static void check_no_neighbour(void)
{
	struct move m = {IBV_WR_SEND, {GPU, 0}, {HOST, 0}, 3 * PAGE};

	fail_to_land(0);
	try_move(m, IBV_WC_LOC_PROT_ERR, 0);
	m.opcode = IBV_WR_RDMA_WRITE;
	try_move(m, IBV_WC_LOC_PROT_ERR, 0);
	m.opcode = IBV_WR_RDMA_READ;
	try_move(m, IBV_WC_REM_ACCESS_ERR, 0);
	m.from.place = HOST;
	try_move(m, 0, 0);
}

int main(int argc, char **argv)
{
	CHECK(argc == 4);
	side = split(argv + 2);

	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices && devices[0]);

	struct ibv_context *context = ibv_open_device(devices[0]);

	CHECK(context);
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 8, NULL, NULL, 0);
	CHECK(!ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0));
	EXPECT(errno, EOPNOTSUPP);
	if (!strcmp(argv[1], "refused")) {
		CHECK(!ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, gpu_memory(PAGE, 0).fd, RIGHTS));
		EXPECT(errno, EOPNOTSUPP);
		reap(&side, 0);
		return 0;
	}
	register_memory();
	reconnect();
	if (!strcmp(argv[1], "bulk"))
		move_every_way(LONGEST / 2 + 1);
	else if (!strcmp(argv[1], "edges"))
		check_edges();
	else if (!strcmp(argv[1], "no-neighbour"))
		check_no_neighbour();
	else
		return 2;
	barrier(&side);
	OK(ibv_destroy_qp(qp));
	OK(ibv_dereg_mr(regions[GPU]));
	while (dma_mappings(memories[GPU]))
		usleep(1000);
	reap(&side, 0);
	printf("rank %d verified %zu bytes\n", side.rank, verified);
	return 0;
}

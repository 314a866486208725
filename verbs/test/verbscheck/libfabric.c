/* One process uses the libfabric provider and the verbs device at the same time. */
#include "check.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

enum {
	SIZE = 100000
};

struct loop {
	struct fid_ep *endpoint;
	struct fid_cq *cq;
	fi_addr_t self;
};

static struct loop open_loop(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct loop loop;
	char name[64];
	size_t name_length = sizeof(name);

	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("odl");
	EQUAL(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info), 0);
	EQUAL(fi_fabric(info->fabric_attr, &fabric, NULL), 0);
	EQUAL(fi_domain(fabric, info, &domain, NULL), 0);
	EQUAL(fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL), 0);
	EQUAL(fi_cq_open(domain, &cq_attr, &loop.cq, NULL), 0);
	EQUAL(fi_endpoint(domain, info, &loop.endpoint, NULL), 0);
	EQUAL(fi_ep_bind(loop.endpoint, &av->fid, 0), 0);
	EQUAL(fi_ep_bind(loop.endpoint, &loop.cq->fid, FI_TRANSMIT | FI_RECV), 0);
	EQUAL(fi_enable(loop.endpoint), 0);
	EQUAL(fi_getname(&loop.endpoint->fid, name, &name_length), 0);
	EQUAL(fi_av_insert(av, name, 1, &loop.self, 0, NULL), 1);
	return loop;
}

/* Each round relays a block through libfabric and then through verbs. */
CASE(beside_libfabric)
{
	static uint8_t block[SIZE];
	struct loop loop = open_loop();
	struct side a = {0}, b = {0};

	open_pair(&a, &b);
	for (int round = 0; round < 10; round++) {
		struct ibv_sge sge = element(&a, 0, SIZE);
		struct fi_cq_entry entry;
		ssize_t taken;

		fill(block, SIZE, round);
		EQUAL(fi_recv(loop.endpoint, a.memory, SIZE, NULL, FI_ADDR_UNSPEC, NULL), 0);
		EQUAL(fi_send(loop.endpoint, block, SIZE, NULL, loop.self, NULL), 0);
		for (int i = 0; i < 2; i++) {
			while ((taken = fi_cq_read(loop.cq, &entry, 1)) == -FI_EAGAIN)
				;
			EQUAL(taken, 1);
		}
		EQUAL(post(&a, request(&a, IBV_WR_RDMA_WRITE, &sge)), 0);
		COMPLETES(&a, IBV_WC_SUCCESS);
		CHECK(is_filled(b.memory, SIZE, round));
	}
	close_side(&a);
	close_side(&b);
	EQUAL(fi_close(&loop.endpoint->fid), 0);
}

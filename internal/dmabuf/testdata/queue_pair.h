/* Connects an RC queue pair. */
#ifndef ODL_TEST_QUEUE_PAIR_H
#define ODL_TEST_QUEUE_PAIR_H

#include <infiniband/verbs.h>

#include "harness.h"

#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct address {
	uint32_t lid, qpn, rkey;
};

static inline void connect_to(struct ibv_qp *qp, struct address peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = RIGHTS | IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = peer.qpn,
		.ah_attr = {.dlid = peer.lid, .port_num = 1},
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

#endif

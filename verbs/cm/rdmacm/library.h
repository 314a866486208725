/* What the connection manager in the core and its entry points in the preload library share. */
#ifndef ODL_VERBS_CM_LIBRARY_H
#define ODL_VERBS_CM_LIBRARY_H

#include <rdma/rdma_cma.h>

/* The core's functions return 0 or an errno value. Those that take an event may also return this.
 */
#define ODL_CM_NO_EVENT (-1)

/* The descriptor of a channel that was destroyed lately. */
#define ODL_CM_DESTROYED (-1)

/* The public verbs, which the core cannot link to. */
struct odl_cm_verbs {
	struct ibv_context *(*open_device)(void);
	int (*close_device)(struct ibv_context *context);
	int (*query_device)(struct ibv_context *context, struct ibv_device_attr *attr);
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
	int (*query_gid)(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid);
	struct ibv_pd *(*alloc_pd)(struct ibv_context *context);
	struct ibv_comp_channel *(*create_comp_channel)(struct ibv_context *context);
	int (*destroy_comp_channel)(struct ibv_comp_channel *channel);
	struct ibv_cq *(*create_cq)(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector);
	int (*destroy_cq)(struct ibv_cq *cq);
	struct ibv_qp *(*create_qp)(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
	int (*modify_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
	int (*destroy_qp)(struct ibv_qp *qp);
	struct ibv_srq *(*create_srq)(struct ibv_context *context,
				      struct ibv_srq_init_attr_ex *attr);
	int (*destroy_srq)(struct ibv_srq *srq);
};

struct odl_cm_id {
	struct rdma_cm_id id;
	struct ibv_sa_path_rec path;
};

struct odl_cm_event {
	struct rdma_cm_event event;
	uint8_t private_data[UINT8_MAX];
};

#endif

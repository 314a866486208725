/*
 * Finds and fills the library's private table of operations.
 *
 * rdma-core inserts entries in the middle of that table, at times without a new ABI number, and a
 * wrong guess would have it call one verb for another. So we ask the library: it copies many
 * entries into the public context, which shows where it expects them.
 */
#include "operations.h"
#include "private.h"

#include <stddef.h>

/* The library reads its whole table from ours, and its table may be longer than any we know. */
#define TABLE_ROOM 512

/* The releases that began a layout under our ABI number. */
static const int layouts[] = {
#if ODL_PRIVATE_ABI == 34
	34, 35, 36
#elif ODL_PRIVATE_ABI == 59
	59, 62
#else
	ODL_PRIVATE_ABI
#endif
};

/* Where entries show in the public context. They span all that we fill in. */
static const struct witness {
	enum operation operation;
	size_t offset;
} witnesses[] = {
	{op_alloc_pd, offsetof(struct ibv_context_ops, _compat_alloc_pd)},
	{op_create_ah, offsetof(struct ibv_context_ops, _compat_create_ah)},
	{op_create_cq, offsetof(struct ibv_context_ops, _compat_create_cq)},
	{op_create_qp, offsetof(struct ibv_context_ops, _compat_create_qp)},
	{op_create_srq, offsetof(struct ibv_context_ops, _compat_create_srq)},
	{op_dealloc_pd, offsetof(struct ibv_context_ops, _compat_dealloc_pd)},
	{op_destroy_cq, offsetof(struct ibv_context_ops, _compat_destroy_cq)},
	{op_destroy_srq, offsetof(struct ibv_context_ops, _compat_destroy_srq)},
	{op_modify_qp, offsetof(struct ibv_context_ops, _compat_modify_qp)},
	{op_poll_cq, offsetof(struct ibv_context_ops, poll_cq)},
	{op_post_srq_recv, offsetof(struct ibv_context_ops, post_srq_recv)},
	{op_query_qp, offsetof(struct ibv_context_ops, _compat_query_qp)},
	{op_query_srq, offsetof(struct ibv_context_ops, _compat_query_srq)},
	{op_reg_mr, offsetof(struct ibv_context_ops, _compat_reg_mr)},
	{op_resize_cq, offsetof(struct ibv_context_ops, _compat_resize_cq)},
};

static int slot(int release, enum operation operation)
{
	int index = 0;

	for (enum operation earlier = 0; earlier < operation; earlier++)
		index += added_in[earlier] <= release;
	return index;
}

static bool fits(int release, const struct ibv_context_ops *seen, void *const *markers)
{
	for (size_t i = 0; i < sizeof(witnesses) / sizeof(*witnesses); i++) {
		void *marker;

		memcpy(&marker, (const char *)seen + witnesses[i].offset, sizeof(marker));
		if (marker != markers[slot(release, witnesses[i].operation)])
			return false;
	}
	return true;
}

int odl_layout_find(void)
{
	/* The reference keeps the library from releasing the device with the context. */
	struct library_device scratch = {.references = 1};
	struct ibv_context *context = odl_context_new(&scratch.device, -1);
	void *markers[TABLE_ROOM];
	int release = 0;

	if (!context)
		return 0;
	for (int i = 0; i < TABLE_ROOM; i++)
		markers[i] = &markers[i];
	odl_library.set_ops(odl_context_start(context), markers);
	for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++)
		if (fits(layouts[i], &context->ops, markers))
			release = layouts[i];
	odl_context_free(context);
	return release;
}

void odl_layout_install(int release, struct ibv_context *context, const struct odl_verbs_ops *ops,
			void (*free_context)(struct ibv_context *context))
{
	void *const ours[OPERATIONS] = {
		[op_alloc_pd] = ops->alloc_pd,
		[op_create_ah] = ops->create_ah,
		[op_create_cq] = ops->create_cq,
		[op_create_cq_ex] = ops->create_cq_ex,
		[op_create_qp] = ops->create_qp,
		[op_create_qp_ex] = ops->create_qp_ex,
		[op_create_srq] = ops->create_srq,
		[op_create_srq_ex] = ops->create_srq_ex,
		[op_dealloc_pd] = ops->dealloc_pd,
		[op_dereg_mr] = ops->dereg_mr,
		[op_destroy_ah] = ops->destroy_ah,
		[op_destroy_cq] = ops->destroy_cq,
		[op_destroy_qp] = ops->destroy_qp,
		[op_destroy_srq] = ops->destroy_srq,
		[op_free_context] = free_context,
		[op_modify_qp] = ops->modify_qp,
		[op_modify_srq] = ops->modify_srq,
		[op_poll_cq] = ops->poll_cq,
		[op_post_recv] = ops->post_recv,
		[op_post_send] = ops->post_send,
		[op_post_srq_recv] = ops->post_srq_recv,
		[op_query_device_ex] = ops->query_device_ex,
		[op_query_port] = ops->query_port,
		[op_query_port_speed] = ops->query_port_speed,
		[op_query_qp] = ops->query_qp,
		[op_query_srq] = ops->query_srq,
		[op_reg_dmabuf_mr] = ops->reg_dmabuf_mr,
		[op_reg_mr] = ops->reg_mr,
		[op_req_notify_cq] = ops->req_notify_cq,
		[op_rereg_mr] = ops->rereg_mr,
		[op_resize_cq] = ops->resize_cq,
	};
	void *table[TABLE_ROOM] = {0};

	for (enum operation operation = 0; operation < OPERATIONS; operation++)
		if (added_in[operation] <= release)
			table[slot(release, operation)] = ours[operation];
	odl_library.set_ops(odl_context_start(context), table);
}

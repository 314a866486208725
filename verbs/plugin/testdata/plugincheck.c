/* Checks, on the first device, what is particular to the plugin: late loading, and events. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <poll.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

static int is_core(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	return strstr(object->dlpi_name, "/libodl_tb5.so") != NULL;
}

static int core_is_loaded(void)
{
	return dl_iterate_phdr(is_core, NULL);
}

static int becomes_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 60000) == 1;
}

static void move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = {.qp_state = state, .port_num = 1};

	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask));
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = {.send_cq = cq,
					.recv_cq = cq,
					.srq = srq,
					.cap = {1, 1, 1, 1, 0},
					.qp_type = IBV_QPT_RC};
	struct ibv_qp *qp = ibv_create_qp(pd, &attr);

	CHECK(qp);
	move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return qp;
}

/* A flushed receive wakes the channel, whose flags were set while it was still the kernel's. */
static void check_completion_event(struct ibv_pd *pd)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);

	CHECK(channel && !fcntl(channel->fd, F_SETFL, O_NONBLOCK));

	struct ibv_cq *cq = ibv_create_cq(pd->context, 4, channel, channel, 0), *woken;
	struct ibv_recv_wr receive = {.wr_id = 7}, *bad;
	struct ibv_wc wc;
	void *cq_context;

	CHECK(cq && !ibv_req_notify_cq(cq, 0));
	CHECK(ibv_get_cq_event(channel, &woken, &cq_context) && errno == EAGAIN);

	struct ibv_qp *qp = create_qp(pd, cq, NULL);

	CHECK(!ibv_post_recv(qp, &receive, &bad));
	move(qp, IBV_QPS_ERR, 0);
	CHECK(becomes_readable(channel->fd) && !ibv_get_cq_event(channel, &woken, &cq_context));
	CHECK(woken == cq && cq_context == channel);
	ibv_ack_cq_events(cq, 1);
	CHECK(ibv_poll_cq(cq, 1, &wc) == 1 && wc.wr_id == 7 && wc.status == IBV_WC_WR_FLUSH_ERR);
	CHECK(ibv_destroy_comp_channel(channel) == EBUSY);
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_destroy_comp_channel(channel));
}

static void check_async_event(struct ibv_pd *pd)
{
	struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {4, 1, 0}});
	struct ibv_cq *cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0);
	struct ibv_async_event event;

	CHECK(srq && cq);

	struct ibv_qp *qp = create_qp(pd, cq, srq);

	move(qp, IBV_QPS_ERR, 0);
	CHECK(becomes_readable(pd->context->async_fd) && !ibv_get_async_event(pd->context, &event));
	CHECK(event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp == qp);
	ibv_ack_async_event(&event);
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_srq(srq) && !ibv_destroy_cq(cq));
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices && devices[0] && !core_is_loaded());

	struct ibv_context *context = ibv_open_device(devices[0]);

	CHECK(context && core_is_loaded());
	ibv_free_device_list(devices);

	struct ibv_pd *pd = ibv_alloc_pd(context);

	CHECK(pd);
	check_completion_event(pd);
	check_async_event(pd);
	CHECK(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
	return 0;
}

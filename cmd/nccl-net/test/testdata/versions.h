/* One set of calls over every version of the ABI, as NCCL's compatibility layers make. */
#ifndef ODL_NETCHECK_VERSIONS_H
#define ODL_NETCHECK_VERSIONS_H

#include "net_abi.h"

static int version;
static int memory_types;
static void *context;
static union {
	void *any;
	struct net_v7 *v7;
	struct net_v8 *v8;
	struct net_v9 *v9;
	struct net_v10 *v10;
	struct net_v11 *v11;
	struct net_v12 *v12;
} table;

#define UP_TO_8(member) (version == 7 ? table.v7->member : table.v8->member)
#define UP_TO_9(member) (version == 9 ? table.v9->member : UP_TO_8(member))
#define FROM_11(member) (version == 11 ? table.v11->member : table.v12->member)
#define FROM_10(member) (version == 10 ? table.v10->member : FROM_11(member))
#define NET(member) (version <= 9 ? UP_TO_9(member) : FROM_10(member))

static int default_traffic_class = -1;

static int net_init(net_logger log)
{
	if (version <= 9)
		return UP_TO_9(init(log));
	if (version == 10)
		return table.v10->init(log, NULL);
	return FROM_11(init(&context, 1, &default_traffic_class, log, NULL));
}

/* Each structure is followed by a word that the plugin must not touch. */
#define READ_PROPERTIES(n, layout, more)                                                           \
	if (version == n) {                                                                        \
		struct {                                                                           \
			struct net_properties_v##layout p;                                         \
			long fence;                                                                \
		} got = {.fence = -1};                                                             \
		struct net_properties_v##layout *p = &got.p;                                       \
                                                                                                   \
		OK(table.v##n->get_properties(0, p));                                              \
		CHECK(got.fence == -1 && p->ptr_support & NET_PTR_HOST && p->speed >= 1000);       \
		CHECK(p->max_comms > 8 && p->device_type == 0 && (more));                          \
		EXPECT(p->max_recvs, NET_MAX_GROUP);                                               \
		memory_types = p->ptr_support;                                                     \
		return p->name;                                                                    \
	}

#define STATES_LIMITS (p->merged_count == 1 && p->max_p2p_bytes >= 1 << 30)

static const char *net_device_name(void)
{
	READ_PROPERTIES(7, 7, true)
	READ_PROPERTIES(8, 8, true)
	READ_PROPERTIES(9, 9, STATES_LIMITS)
	READ_PROPERTIES(10, 9, STATES_LIMITS)
	READ_PROPERTIES(11, 11, STATES_LIMITS && p->max_multi_request == 1)
	READ_PROPERTIES(12, 12, STATES_LIMITS && p->max_multi_request == 1)
	return NULL;
}

static int net_listen(void *handle, void **listener)
{
	if (version <= 9)
		return UP_TO_9(listen(0, handle, listener));
	if (version == 10)
		return table.v10->listen(0, handle, listener);
	return FROM_11(listen(context, 0, handle, listener));
}

static int net_connect(void *handle, void **comm)
{
	void *offload = NULL;

	if (version <= 9)
		return UP_TO_9(connect(0, handle, comm, &offload));
	if (version == 10)
		return table.v10->connect(0, &default_traffic_class, handle, comm, &offload);
	return FROM_11(connect(context, 0, handle, comm, &offload));
}

static int net_send(void *comm, void *data, size_t size, int tag, void *region, void **request)
{
	if (version <= 9)
		return UP_TO_9(isend(comm, data, size, tag, region, request));
	return FROM_10(isend(comm, data, size, tag, region, NULL, request));
}

static int net_receive(void *comm, int n, void **data, size_t *sizes, int *tags, void **regions,
		       void **request)
{
	void *profiles[NET_MAX_GROUP] = {0};
	int narrow[NET_MAX_GROUP];

	if (version >= 10)
		return FROM_10(irecv(comm, n, data, sizes, tags, regions, profiles, request));
	if (version == 9)
		return table.v9->irecv(comm, n, data, sizes, tags, regions, request);
	for (int i = 0; i < n; i++)
		narrow[i] = sizes[i];
	return UP_TO_8(irecv(comm, n, data, narrow, tags, regions, request));
}

#endif

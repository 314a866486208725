/* The plugin's tables. Each version's calls are reshaped into those of entry.h. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define _GNU_SOURCE
#include "core.h"
#include "entry.h"
#include "wanted.h"

/* Calls the core. That of a forked child is a new one, which its first call sets up. */
#define GO(name, ...)                                                                              \
	({                                                                                         \
		int failure = started_after == odl_forks ? NET_SUCCESS : start();                  \
		failure ?: ODL_CORE_FUNCTION(odl_nccl_##name)(__VA_ARGS__);                        \
	})

static bool loaded;
static net_logger logger;
static _Atomic unsigned int started_after;

static bool names_us(const char *variable)
{
	const char *value = getenv(variable);

	return value && strcasestr(value, "odl_tb5");
}

static int start(void)
{
	__typeof__(odl_nccl_init) *init = ODL_CORE_FUNCTION(odl_nccl_init);
	int result = init ? init(logger) : NET_SYSTEM_ERROR;

	loaded = init;
	if (result == NET_SUCCESS)
		started_after = odl_forks;
	return result;
}

/* NCCL loads the plugin into every job, so one that has no use for it gets no Go runtime. */
static int init_v7(net_logger log)
{
	logger = log;
	if (names_us("NCCL_NET") || names_us("NCCL_NET_PLUGIN") || link_is_set() || cable_is_up())
		return start();
	return NET_SUCCESS;
}

static int init_v10(net_logger log, void *profiler)
{
	return init_v7(log);
}

/* Communicators share one endpoint, so they need no context. */
static int init_v11(void **context, uint64_t id, void *config, net_logger log, void *profiler)
{
	*context = NULL;
	return init_v7(log);
}

static int finalize(void *context)
{
	return NET_SUCCESS;
}

static int devices(int *count)
{
	*count = loaded;
	return NET_SUCCESS;
}

static int properties_v12(int device, struct net_properties_v12 *out)
{
	return GO(properties, device, out);
}

#define FIELDS_V7                                                                                  \
	.name = all.name, .pci_path = all.pci_path, .guid = all.guid,                              \
	.ptr_support = all.ptr_support, .speed = all.speed, .port = all.port,                      \
	.latency = all.latency, .max_comms = all.max_comms, .max_recvs = all.max_recvs
#define FIELDS_V8 FIELDS_V7, .reg_is_global = all.reg_is_global
#define FIELDS_V9                                                                                  \
	FIELDS_V8, .merged_count = all.merged_count, .merged = {all.merged[0]},                    \
		   .max_p2p_bytes = all.max_p2p_bytes, .max_coll_bytes = all.max_coll_bytes
#define FIELDS_V11 FIELDS_V9, .max_multi_request = all.max_multi_request

#define OLDER_PROPERTIES(version)                                                                  \
	static int properties_v##version(int device, struct net_properties_v##version *out)        \
	{                                                                                          \
		struct net_properties_v12 all = {0};                                               \
		int result = GO(properties, device, &all);                                         \
                                                                                                   \
		*out = (struct net_properties_v##version){FIELDS_V##version};                      \
		return result;                                                                     \
	}

OLDER_PROPERTIES(7)
OLDER_PROPERTIES(8)
OLDER_PROPERTIES(9)
OLDER_PROPERTIES(11)

static int listen_v7(int device, void *handle, void **listener)
{
	return GO(listen, device, handle, (uintptr_t *)listener);
}

static int listen_v11(void *context, int device, void *handle, void **listener)
{
	return listen_v7(device, handle, listener);
}

static int connect_v7(int device, void *handle, void **comm, void *offload)
{
	return GO(connect, device, handle, (uintptr_t *)comm);
}

static int connect_v10(int device, void *config, void *handle, void **comm, void *offload)
{
	return connect_v7(device, handle, comm, offload);
}

static int connect_v11(void *context, int device, void *handle, void **comm, void *offload)
{
	return connect_v7(device, handle, comm, offload);
}

static int accept_any(void *listener, void **comm, void *offload)
{
	return GO(accept, (uintptr_t)listener, (uintptr_t *)comm);
}

static int reg_mr_v8(void *comm, void *data, size_t size, int type, void **region)
{
	return GO(register, data, size, type, (uintptr_t *)region);
}

static int reg_mr_v7(void *comm, void *data, int size, int type, void **region)
{
	return reg_mr_v8(comm, data, size, type, region);
}

static int reg_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset, int fd,
		      void **region)
{
	if (type == NET_PTR_HOST)
		return reg_mr_v8(comm, data, size, type, region);
	return GO(register_dmabuf, (uintptr_t)data, size, offset, fd, (uintptr_t *)region);
}

static int dereg_mr(void *comm, void *region)
{
	return GO(deregister, (uintptr_t)region);
}

static int isend_v9(void *comm, void *data, size_t size, int tag, void *region, void **request)
{
	return GO(send, (uintptr_t)comm, data, size, tag, (uintptr_t)region, (uintptr_t *)request);
}

static int isend_v7(void *comm, void *data, int size, int tag, void *region, void **request)
{
	return isend_v9(comm, data, size, tag, region, request);
}

static int isend_v10(void *comm, void *data, size_t size, int tag, void *region, void *profile,
		     void **request)
{
	return isend_v9(comm, data, size, tag, region, request);
}

static int irecv_v9(void *comm, int n, void **data, size_t *sizes, int *tags, void **regions,
		    void **request)
{
	return GO(receive, (uintptr_t)comm, n, data, sizes, tags, (uintptr_t *)regions,
		  (uintptr_t *)request);
}

static int irecv_v7(void *comm, int n, void **data, int *sizes, int *tags, void **regions,
		    void **request)
{
	size_t wide[NET_MAX_GROUP] = {0};

	for (int i = 0; i < n && i < NET_MAX_GROUP; i++)
		wide[i] = sizes[i];
	return irecv_v9(comm, n, data, wide, tags, regions, request);
}

static int irecv_v10(void *comm, int n, void **data, size_t *sizes, int *tags, void **regions,
		     void **profiles, void **request)
{
	return irecv_v9(comm, n, data, sizes, tags, regions, request);
}

static int iflush(void *comm, int n, void **data, int *sizes, void **regions, void **request)
{
	return GO(flush, (uintptr_t)comm, n, data, sizes, (uintptr_t *)regions,
		  (uintptr_t *)request);
}

static int test(void *request, int *done, int *sizes)
{
	return GO(test, (uintptr_t)request, done, sizes);
}

static int close_comm(void *comm)
{
	return GO(close, (uintptr_t)comm);
}

static int close_listen(void *listener)
{
	return GO(close_listener, (uintptr_t)listener);
}

#define TABLE(setup, properties, listening, registration, transfers)                               \
	.name = "ODL_TB5", .init = init_v##setup, .devices = devices,                              \
	.get_properties = properties_v##properties, .listen = listen_v##listening,                 \
	.connect = connect_v##setup, .accept = accept_any, .reg_mr = reg_mr_v##registration,       \
	.reg_dmabuf = reg_dmabuf, .dereg_mr = dereg_mr, .isend = isend_v##transfers,               \
	.irecv = irecv_v##transfers, .iflush = iflush, .test = test, .close_send = close_comm,     \
	.close_recv = close_comm, .close_listen = close_listen

/* Each argument is the version in which that group of calls last changed. */
struct net_v7 ncclNetPlugin_v7 = {TABLE(7, 7, 7, 7, 7)};
struct net_v8 ncclNetPlugin_v8 = {TABLE(7, 8, 7, 8, 7)};
struct net_v9 ncclNetPlugin_v9 = {TABLE(7, 9, 7, 8, 9)};
struct net_v10 ncclNetPlugin_v10 = {TABLE(10, 9, 7, 8, 10)};
struct net_v11 ncclNetPlugin_v11 = {TABLE(11, 11, 11, 8, 10), .finalize = finalize};
struct net_v12 ncclNetPlugin_v12 = {TABLE(11, 12, 11, 8, 10), .finalize = finalize};

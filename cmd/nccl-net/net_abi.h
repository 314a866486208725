/*
 * The ABI of NCCL's and RCCL's network plugins, versions 7 to 12. Field order and types follow
 * NCCL's src/include/plugin/net/net_vN.h. Arguments that the plugin ignores are void pointers.
 */
#ifndef ODL_NET_ABI_H
#define ODL_NET_ABI_H

#include <stddef.h>
#include <stdint.h>

#define NET_HANDLE_SIZE 128
#define NET_MAX_REQUESTS 32 /* on one connection */
#define NET_MAX_GROUP 8	    /* buffers in one receive; our choice, and that of NCCL's own IB */
#define NET_PTR_HOST 1
#define NET_PTR_CUDA 2
#define NET_PTR_DMABUF 4
#define NET_LOG_WARN 2
#define NET_LOG_INFO 3
#define NET_SUBSYSTEM_INIT_AND_NET (1 | 16)

enum net_result {
	NET_SUCCESS = 0,
	NET_SYSTEM_ERROR = 2,
	NET_INTERNAL_ERROR = 3,
	NET_INVALID_ARGUMENT = 4,
	NET_INVALID_USAGE = 5,
	NET_REMOTE_ERROR = 6,
};

typedef void (*net_logger)(int level, unsigned long subsystems, const char *file, int line,
			   const char *format, ...);

#define NET_PROPERTIES_HEAD                                                                        \
	const char *name;                                                                          \
	const char *pci_path;                                                                      \
	uint64_t guid;                                                                             \
	int ptr_support

#define NET_PROPERTIES_LINK                                                                        \
	int speed;                                                                                 \
	int port;                                                                                  \
	float latency;                                                                             \
	int max_comms;                                                                             \
	int max_recvs;                                                                             \
	int device_type;                                                                           \
	int device_version

#define NET_PROPERTIES_V9(max_merged)                                                              \
	NET_PROPERTIES_HEAD;                                                                       \
	int reg_is_global;                                                                         \
	int force_flush;                                                                           \
	NET_PROPERTIES_LINK;                                                                       \
	int merged_count;                                                                          \
	int merged[max_merged];                                                                    \
	size_t max_p2p_bytes;                                                                      \
	size_t max_coll_bytes

struct net_properties_v7 {
	NET_PROPERTIES_HEAD;
	NET_PROPERTIES_LINK;
};

struct net_properties_v8 {
	NET_PROPERTIES_HEAD;
	int reg_is_global;
	NET_PROPERTIES_LINK;
};

/* Version 10 has the same. */
struct net_properties_v9 {
	NET_PROPERTIES_V9(4);
};

struct net_properties_v11 {
	NET_PROPERTIES_V9(4);
	int max_multi_request;
};

struct net_properties_v12 {
	NET_PROPERTIES_V9(8);
	int max_multi_request;
	int16_t rail;
	int16_t plane;
};

/* The runs of members that every version has. */
#define NET_REGISTRATION(size_type)                                                                \
	int (*accept)(void *listener, void **comm, void *offload);                                 \
	int (*reg_mr)(void *comm, void *data, size_type size, int type, void **region);            \
	int (*reg_dmabuf)(void *comm, void *data, size_t size, int type, uint64_t offset, int fd,  \
			  void **region);                                                          \
	int (*dereg_mr)(void *comm, void *region)

#define NET_COMPLETION                                                                             \
	int (*iflush)(void *comm, int n, void **data, int *sizes, void **regions, void **request); \
	int (*test)(void *request, int *done, int *sizes);                                         \
	int (*close_send)(void *comm);                                                             \
	int (*close_recv)(void *comm);                                                             \
	int (*close_listen)(void *listener);                                                       \
	void *get_device_mr;                                                                       \
	void *irecv_consumed

/* Versions 7 to 9 differ in the properties and in the width of sizes. */
#define NET_TABLE_V7(properties, region_size, transfer_size)                                       \
	const char *name;                                                                          \
	int (*init)(net_logger log);                                                               \
	int (*devices)(int *count);                                                                \
	int (*get_properties)(int device, struct properties *out);                                 \
	int (*listen)(int device, void *handle, void **listener);                                  \
	int (*connect)(int device, void *handle, void **comm, void *offload);                      \
	NET_REGISTRATION(region_size);                                                             \
	int (*isend)(void *comm, void *data, transfer_size size, int tag, void *region,            \
		     void **request);                                                              \
	int (*irecv)(void *comm, int n, void **data, transfer_size *sizes, int *tags,              \
		     void **regions, void **request);                                              \
	NET_COMPLETION

#define NET_PROFILED_TRANSFERS                                                                     \
	int (*isend)(void *comm, void *data, size_t size, int tag, void *region, void *profile,    \
		     void **request);                                                              \
	int (*irecv)(void *comm, int n, void **data, size_t *sizes, int *tags, void **regions,     \
		     void **profiles, void **request)

#define NET_TABLE_V11(properties)                                                                  \
	const char *name;                                                                          \
	int (*init)(void **context, uint64_t id, void *config, net_logger log, void *profiler);    \
	int (*devices)(int *count);                                                                \
	int (*get_properties)(int device, struct properties *out);                                 \
	int (*listen)(void *context, int device, void *handle, void **listener);                   \
	int (*connect)(void *context, int device, void *handle, void **comm, void *offload);       \
	NET_REGISTRATION(size_t);                                                                  \
	NET_PROFILED_TRANSFERS;                                                                    \
	NET_COMPLETION;                                                                            \
	void *make_virtual_device;                                                                 \
	int (*finalize)(void *context);                                                            \
	void *set_attributes

struct net_v7 {
	NET_TABLE_V7(net_properties_v7, int, int);
};

struct net_v8 {
	NET_TABLE_V7(net_properties_v8, size_t, int);
};

struct net_v9 {
	NET_TABLE_V7(net_properties_v9, size_t, size_t);
	void *make_virtual_device;
};

struct net_v10 {
	const char *name;
	int (*init)(net_logger log, void *profiler);
	int (*devices)(int *count);
	int (*get_properties)(int device, struct net_properties_v9 *out);
	int (*listen)(int device, void *handle, void **listener);
	int (*connect)(int device, void *config, void *handle, void **comm, void *offload);
	NET_REGISTRATION(size_t);
	NET_PROFILED_TRANSFERS;
	NET_COMPLETION;
	void *make_virtual_device;
};

struct net_v11 {
	NET_TABLE_V11(net_properties_v11);
};

struct net_v12 {
	NET_TABLE_V11(net_properties_v12);
};

#endif

/* What the core offers the plugin. Connections, regions and requests are nonzero numbers. */
#ifndef ODL_NCCL_ENTRY_H
#define ODL_NCCL_ENTRY_H

#include "net_abi.h"

int odl_nccl_init(net_logger log);
int odl_nccl_properties(int device, struct net_properties_v12 *out);
int odl_nccl_listen(int device, void *handle, uintptr_t *listener);
int odl_nccl_connect(int device, void *handle, uintptr_t *comm);
int odl_nccl_accept(uintptr_t listener, uintptr_t *comm);
int odl_nccl_register(void *data, size_t size, int type, uintptr_t *region);
int odl_nccl_register_dmabuf(uintptr_t address, size_t size, uint64_t offset, int fd,
			     uintptr_t *region);
int odl_nccl_deregister(uintptr_t region);
int odl_nccl_send(uintptr_t comm, void *data, size_t size, int tag, uintptr_t region,
		  uintptr_t *request);
int odl_nccl_receive(uintptr_t comm, int n, void **data, size_t *sizes, int *tags,
		     uintptr_t *regions, uintptr_t *request);
int odl_nccl_flush(uintptr_t comm, int n, void **data, int *sizes, uintptr_t *regions,
		   uintptr_t *request);
int odl_nccl_test(uintptr_t request, int *done, int *sizes);
int odl_nccl_close(uintptr_t comm);
int odl_nccl_close_listener(uintptr_t listener);

#endif

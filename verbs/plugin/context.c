/* Contexts as the running libibverbs lays them out, which may not be as our verbs.h says. */
#include "private.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>

/* Several times the size of any release's verbs_context. */
#define CONTEXT_ROOM 4096

struct ibv_context *odl_context_new(struct ibv_device *device, int cmd_fd)
{
	/* The kernel refuses commands whose driver id is not the module's, which has none. */
	struct ibv_device **word =
		odl_library.alloc_context(device, cmd_fd, CONTEXT_ROOM, NULL, RDMA_DRIVER_UNKNOWN);

	if (!word)
		return NULL;
	/* The public context comes last and starts with its device. */
	while (*word != device)
		word++;
	return (struct ibv_context *)word;
}

void *odl_context_start(struct ibv_context *context)
{
	return (char *)(context + 1) - verbs_get_ctx(context)->sz;
}

void odl_context_free(struct ibv_context *context)
{
	void *start = odl_context_start(context);

	odl_library.uninit_context(start);
	free(start);
}
